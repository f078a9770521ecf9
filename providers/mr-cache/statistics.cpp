// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "statistics.hpp"

#include <array>
#include <cinttypes>

#include <infiniband/verbs_ext_driver.h>

namespace vext::cache {
namespace {

struct Bypass {
	const char *name, *explanation;
};

// In the order of their enums.
constexpr std::array<Bypass, 10> bypasses{{
	{"no-monitor", "no monitor is running"},
	{"unmapped", "a part of it is not mapped for the CPU"},
	{"memory-kind",
	 "userfaultfd vouches only for private anonymous memory; the module covers all"},
	{"device-memory", "device memory changes without the kernel telling"},
	{"foreign-userfaultfd", "another userfaultfd owns its mapping"},
	{"resources", "the monitor is out of watches, mappings or memory"},
	{"unstable", "mappings changed during the call"},
	{"fork-tracking", "ibv_fork_init() tracking is active"},
	{"access", "zero-based, on-demand and unknown access bits are not cached"},
	{"limit", "there is no room within max_bytes or max_regions"},
}};
constexpr std::array<const char *, 6> invalidations{"changed",	 "unmapped", "moved",
						    "discarded", "by-call",  "revoked"};

} // namespace

const char *bypass_name(vext_mr_bypass_reason reason)
{
	const size_t index = raw_value(reason);
	return index < bypasses.size() ? bypasses[index].name : nullptr;
}

const char *invalidation_name(vext_mr_invalidation_reason reason)
{
	const size_t index = raw_value(reason);
	return index < invalidations.size() ? invalidations[index] : nullptr;
}

vext_mr_bypass_reason bypass_reason(vext_mmu_refusal refusal)
{
	switch (refusal) {
	case VEXT_MMU_REFUSED_NO_MONITOR:
		return VEXT_MR_BYPASS_NO_MONITOR;
	case VEXT_MMU_REFUSED_UNMAPPED:
		return VEXT_MR_BYPASS_UNMAPPED;
	case VEXT_MMU_REFUSED_MEMORY_KIND:
		return VEXT_MR_BYPASS_MEMORY_KIND;
	case VEXT_MMU_REFUSED_DEVICE_MEMORY:
		return VEXT_MR_BYPASS_DEVICE_MEMORY;
	case VEXT_MMU_REFUSED_FOREIGN:
		return VEXT_MR_BYPASS_FOREIGN;
	case VEXT_MMU_REFUSED_UNSTABLE:
		return VEXT_MR_BYPASS_UNSTABLE;
	case VEXT_MMU_REFUSED_FORK_TRACKING:
		return VEXT_MR_BYPASS_FORK_TRACKING;
	default:
		return VEXT_MR_BYPASS_RESOURCES;
	}
}

vext_mr_invalidation_reason invalidation_reason(uint32_t event_kind)
{
	switch (event_kind) {
	case VEXT_MMU_EVENT_UNMAPPED:
		return VEXT_MR_INVALIDATED_UNMAPPED;
	case VEXT_MMU_EVENT_MOVED:
		return VEXT_MR_INVALIDATED_MOVED;
	case VEXT_MMU_EVENT_DISCARDED:
		return VEXT_MR_INVALIDATED_DISCARDED;
	default:
		return VEXT_MR_INVALIDATED_CHANGED;
	}
}

void log_bypass(const char *cache, Range range, vext_mr_bypass_reason reason, bool first)
{
	ibv_ext_log(first ? IBV_EXT_LOG_INFO : IBV_EXT_LOG_DEBUG,
		    "cache %s: %zu bytes at %p are not cached (%s): %s", cache, range.length(),
		    range.addr(), bypasses[reason].name, bypasses[reason].explanation);
}

void log_unpublished(const char *cache, int error)
{
	std::array<char, 128> buffer{};
	ibv_ext_log(IBV_EXT_LOG_INFO, "cache %s: vext stat will not see it: %s", cache,
		    strerror_r(error, buffer.data(), buffer.size()));
}

void log_summary(const char *cache, const vext_mr_cache_stats &stats)
{
	ibv_ext_log(IBV_EXT_LOG_INFO,
		    "cache %s: closed after %" PRIu64 " hits, %" PRIu64 " misses, %" PRIu64
		    " bypasses, %" PRIu64 " invalidations, %" PRIu64 " evictions",
		    cache, stats.hits, stats.misses, stats.bypasses, stats.invalidations,
		    stats.evictions);
	for (size_t i = 0; i < bypasses.size(); i++)
		if (stats.bypasses_by_reason[i])
			ibv_ext_log(IBV_EXT_LOG_INFO, "cache %s: bypassed, %s: %" PRIu64, cache,
				    bypasses[i].name, stats.bypasses_by_reason[i]);
	for (size_t i = 0; i < invalidations.size(); i++)
		if (stats.invalidations_by_reason[i])
			ibv_ext_log(IBV_EXT_LOG_INFO, "cache %s: invalidated, %s: %" PRIu64, cache,
				    invalidations[i], stats.invalidations_by_reason[i]);
}

} // namespace vext::cache
