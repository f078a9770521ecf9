// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Where a cache's limits come from: the caller, the environment, or what the machine allows.
#pragma once

#include <chrono>
#include <optional>

#include <infiniband/vext_mr_cache.h>

#include "util/abi.hpp"

namespace vext::cache {

// No cache keeps more.
constexpr uint64_t most_regions = 1 << 22;

struct Limit {
	uint64_t max = 0;
	// The caller's limit is for this cache. The others are for all such caches together, as
	// memlock and the cgroup are.
	bool shared = false;
};

struct Limits {
	Limit bytes, regions;
	std::optional<std::chrono::microseconds> idle; // how long an idle registration is kept
	uint64_t device_idle_bytes = 0;		       // for this cache
};

// Whether the kernel would refuse to pin so much, however little else the process has pinned.
bool exceeds_memlock(uint64_t bytes);

// device may be null.
Limits choose_limits(const vext_mr_cache_attr &attr, ibv_context *device);

} // namespace vext::cache
