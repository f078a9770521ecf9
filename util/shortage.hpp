// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <infiniband/verbs.h>

#include "util/maps_file.hpp"
#include "util/verbs.hpp"

namespace vext {

// Whether the kernel had no reason of its own to refuse to pin these pages. It touches none: a pin
// that failed only in the device has left them all resident.
inline bool could_be_pinned(Range range, unsigned access)
{
	const bool writing = access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	const auto passes = [&](const MapsLine &mapping) {
		if (!mapping.allows(writing ? 'w' : 'r'))
			return false;
		// Other shared mappings may be of a device, or of a file that tracks its dirty
		// pages.
		for (const char *memory : {"/dev/zero", "/dev/shm/", "/dev/hugepages/",
					   "/memfd:", "/SYSV", "/anon_hugepage"})
			if (mapping.name.starts_with(memory))
				return true;
		return !mapping.shared();
	};
	return is_resident(range.pages()) && all_mappings_in(range, passes).value_or(false);
}

inline bool is_plain_shortage(int error)
{
	return error == ENOMEM || error == ENOSPC || error == EAGAIN || error == EDQUOT;
}

// Whether a registration that failed with this errno value may succeed once others have ended.
// device is null if it is not known which device refused.
inline bool is_shortage(int error, ibv_context *device, Range range, unsigned access)
{
	const bool plainly = is_plain_shortage(error);
	if (!plainly && error != EIO && error != EFAULT && error != EPROTO)
		return false;
	const KeepErrno keep_errno;
	ibv_device_attr attr{};
	const bool known = device && device->device && !verbs().query_device(device, &attr);
	if (known && attr.max_mr_size && range.length() > attr.max_mr_size)
		return false;
	if (plainly)
		return true;
	// Broadcom's bnxt_re reports a shortage as EIO, or as EFAULT just as it does bad memory.
	// Microsoft's MANA reports any refusal as EPROTO.
	constexpr uint32_t broadcom = 0x14e4, microsoft = 0x1414;
	return (!known || attr.vendor_id == (error == EPROTO ? microsoft : broadcom)) &&
	       (error != EFAULT || could_be_pinned(range, access));
}

} // namespace vext
