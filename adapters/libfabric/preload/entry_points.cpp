// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The functions of libfabric that we stand in for.
#include <strings.h>

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "library.hpp"
#include "protection.hpp"
#include "util/abi.hpp"
#include "util/thread.hpp"

using namespace vext;
using namespace vext::fabric;

namespace {

// Calls the real function, unless before, which is given its address, returns an errno value.
template <typename Before, typename... Arguments>
int forward(const char *name, const char *version, const void *caller, Before before,
	    Arguments... arguments)
{
	void *real = find_real(name, version, caller);
	if (!real)
		return -FI_ENOSYS;
	if (const NoCancel no_cancel; const int error = int_call([&] { return before(real); }))
		return -error;
	return reinterpret_cast<int (*)(Arguments...)>(real)(arguments...);
}

int initialising(const void *real)
{
	before_initialising(real);
	return 0;
}

auto opening(const fi_fabric_attr *attr)
{
	return [providers = attr && attr->prov_name ? attr->prov_name : ""](const void *real) {
		before_fabric(real, providers);
		return 0;
	};
}

} // namespace

// The versions of a function take different structs, so each goes on to its own. We read only
// members that all versions have. at is "@@" for the default version, and "@" for the others.
#define STAND_IN(ours, name, at, version, parameters, before, ...)                                \
	extern "C" int ours parameters                                                            \
	{                                                                                         \
		return forward(#name, version, __builtin_return_address(0), before, __VA_ARGS__); \
	}                                                                                         \
	__asm__(".symver " #ours ", " #name at version)

#define GETINFO(ours, at, version)                                                     \
	STAND_IN(ours, fi_getinfo, at, version,                                        \
		 (uint32_t api, const char *node, const char *service, uint64_t flags, \
		  const fi_info *hints, fi_info **info),                               \
		 initialising, api, node, service, flags, hints, info)

#define FABRIC(ours, at, version)                                                             \
	STAND_IN(ours, fi_fabric, at, version,                                                \
		 (fi_fabric_attr * attr, fid_fabric * *fabric, void *context), opening(attr), \
		 attr, fabric, context)

GETINFO(fi_getinfo_1_0, "@", "FABRIC_1.0");
GETINFO(fi_getinfo_1_1, "@", "FABRIC_1.1");
GETINFO(fi_getinfo_1_2, "@", "FABRIC_1.2");
GETINFO(fi_getinfo_1_3, "@", "FABRIC_1.3");
GETINFO(fi_getinfo_1_7, "@", "FABRIC_1.7");
GETINFO(fi_getinfo_1_8, "@", "FABRIC_1.8");
GETINFO(fi_getinfo_1_9, "@@", "FABRIC_1.9");
FABRIC(fi_fabric_1_0, "@", "FABRIC_1.0");
FABRIC(fi_fabric_1_1, "@@", "FABRIC_1.1");

STAND_IN(fi_fabric2_1_8, fi_fabric2, "@@", "FABRIC_1.8",
	 (fi_info * info, fid_fabric **fabric, uint64_t flags, void *context),
	 opening(info ? info->fabric_attr : nullptr), info, fabric, flags, context);

STAND_IN(fi_getparams_1_0, fi_getparams, "@@", "FABRIC_1.0", (fi_param * *params, int *count),
	 initialising, params, count);

// Nobody else may import a monitor. This is the answer of a libfabric that has no import, which
// Open MPI takes quietly. If only its import failed, Open MPI 4.1 would keep a pointer to the
// closed object, and its next attempt would return with a lock held.
int fi_open(uint32_t version, const char *name, void *attr, size_t attr_length, uint64_t flags,
	    fid **opened, void *context)
{
	const bool refused = name && !strcasecmp(name, "mr_cache") && !is_importing();
	return forward(
		"fi_open", "FABRIC_1.5", __builtin_return_address(0),
		[&](const void *) { return refused ? FI_ENOSYS : 0; }, version, name, attr,
		attr_length, flags, opened, context);
}

// libfabric and its plugins read their variables through this, however the program reached them.
extern "C" int fi_param_get(void *provider, const char *name, void *value)
{
	const void *caller = __builtin_return_address(0);
	bool answered = false;
	const auto ask = [&](const void *real) {
		answered = name && value && answer_for(name, value, real, caller);
		return answered ? EALREADY : 0;
	};
	const int result =
		forward("fi_param_get", "FABRIC_1.0", caller, ask, provider, name, value);
	return answered ? 0 : result;
}
