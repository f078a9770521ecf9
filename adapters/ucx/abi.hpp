// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The little that we need of UCX's binary interface, for both layouts of common/ucx_versions.hpp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace vext::ucx {

using Status = int8_t;
constexpr Status ok = 0, unsupported = -22;

constexpr int event_vm_unmapped = 1 << 17;
constexpr int host_memory = 0;

// A region starts with its range.
struct Region {
	uintptr_t start, end;
};

struct Rcache;

// Each callback gets the context first, and then the cache.
struct Ops {
	Status (*mem_reg)(void *context, Rcache *cache, void *arg, Region *region, uint16_t flags);
	void (*mem_dereg)(void *context, Rcache *cache, Region *region);
	// Two from 1.18 on and one before, with at most three more arguments.
	std::array<void (*)(void *context, Rcache *cache, void *, void *, void *), 2> others;
};

// The members of the parameters that follow any alignments.
struct Callbacks {
	int ucm_events, ucm_event_priority;
	const Ops *ops;
	void *context;
};

struct Limits {
	int flags;
	size_t max_regions, max_size, max_unreleased;
};

// A cache starts with its own copy of these.
struct EarlyParams {
	size_t region_size, alignment, max_alignment;
	Callbacks callbacks;
	Limits limits;
};
struct LateParams {
	size_t region_size;
	Callbacks callbacks;
	Limits limits;
};

// A cache's page table follows its parameters and a lock, and so starts within this many bytes.
constexpr size_t page_table_within = 192;

// ucs_rcache_get has three arguments after the length in the early layout, and four in the late.
// The last of them is where to store the region.
using Get = Status(Rcache *cache, void *addr, size_t length, uintptr_t, uintptr_t, uintptr_t,
		   uintptr_t);
using Create = Status(const void *params, const char *name, void *stats, Rcache **cache);
using Put = void(Rcache *cache, Region *region);
using Destroy = void(Rcache *cache);
using Lookup = Region *(const void *page_table, uintptr_t address);
using Parse = int(const char *text, void *value, const void *arg);

} // namespace vext::ucx
