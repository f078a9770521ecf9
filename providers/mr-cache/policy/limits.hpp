// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Where a cache's limits come from: the caller, the environment, or what the machine allows.
#pragma once

#include <chrono>
#include <optional>
#include <string>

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
	bool bytes_from_memlock = false;
	uint64_t device_idle_bytes = 0; // for this cache
};

// UINT64_MAX if it does not bind this process.
uint64_t memlock_limit();
constexpr const char *raise_memlock =
	"raise it with \"ulimit -l\", in /etc/security/limits.conf, with a service's LimitMEMLOCK= or a container's --ulimit memlock=-1";

// As "16 MiB", in the largest unit that leaves at least 10 or a whole number.
std::string size_text(uint64_t bytes);
// What the limits are, and how to raise them.
std::string describe(const Limits &limits);

// Whether the kernel would refuse to pin so much, however little else the process has pinned.
bool exceeds_memlock(uint64_t bytes);

// device may be null.
Limits choose_limits(const vext_mr_cache_attr &attr, ibv_context *device);

} // namespace vext::cache
