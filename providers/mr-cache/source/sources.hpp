// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The sources of one cache. This is the only list of them.
#pragma once

#include "device.hpp"
#include "host.hpp"
#include "pool.hpp"

namespace vext::cache {

struct Sources {
	bool includes(const Source *source) const
	{
		return reinterpret_cast<uintptr_t>(source) - reinterpret_cast<uintptr_t>(this) <
		       sizeof(*this);
	}

	HostSource host;
	PoolSource pool;
	DeviceSources devices;
	DmabufSource dmabufs;
};

} // namespace vext::cache
