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
constexpr std::array<Bypass, 12> bypasses{{
	{"no-monitor", "no monitor is running; vext doctor says why"},
	{"unmapped", "a part of it is not mapped for the CPU"},
	{"memory-kind",
	 "hugetlb memory, and without the module or CAP_SYS_ADMIN shared memory and mapped files, are kept only in "
	 "a pool"},
	{"device-memory", "it is device memory, and no source vouches for it"},
	{"foreign-userfaultfd", "another userfaultfd owns its mapping"},
	{"resources", "the monitor is out of watches, mappings or memory"},
	{"unstable", "mappings changed during the call"},
	{"fork-tracking", "ibv_fork_init() tracking is active"},
	{"access", "zero-based, on-demand and unknown access bits are not cached"},
	{"limit", "there is no room, as the cache keeps "},
	{"admission", "watching has lately cost more than it saved"},
	{"gpu-hmm",
	 "the process uses an NVIDIA GPU with HMM, which cannot reach memory that userfaultfd follows"},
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

void Statistics::count_miss(Refusal bypassed, Range range)
{
	constexpr uint64_t thrashing = 8;
	if (wasted_evictions_.load(std::memory_order_relaxed) >= thrashing &&
	    !has_logged_thrashing_ && !has_logged_thrashing_.exchange(true))
		ibv_ext_log(
			IBV_EXT_LOG_ERROR,
			"cache %s is thrashing, as entries are evicted before their first hit. It keeps %s",
			label_.c_str(), limits_.c_str());
	if (!bypassed) {
		add(misses_, 1);
		return;
	}
	const vext_mr_bypass_reason reason = *bypassed;
	const bool first = add(bypasses_[reason], 1) == 0;
	ibv_ext_log(first ? IBV_EXT_LOG_INFO : IBV_EXT_LOG_DEBUG,
		    "cache %s: %zu bytes at %p are not cached (%s): %s%s", label_.c_str(),
		    range.length(), range.addr(), bypasses[reason].name,
		    bypasses[reason].explanation,
		    reason == VEXT_MR_BYPASS_LIMIT ? limits_.c_str() : "");
}

vext_mr_cache_stats Statistics::counts() const
{
	vext_mr_cache_stats stats{};
	for (const Shard &shard : hits_)
		stats.hits += shard.owners_count + shard.others_count;
	stats.misses = misses_;
	stats.evictions = evictions_;
	stats.merges = merges_;
	stats.wasted_evictions = wasted_evictions_;
	for (size_t i = 0; i < VEXT_MR_MAX_REASONS; i++) {
		stats.bypasses += stats.bypasses_by_reason[i] = bypasses_[i];
		stats.invalidations += stats.invalidations_by_reason[i] = invalidations_[i];
	}
	return stats;
}

void Statistics::log_start(const char *monitor, std::string limits)
{
	limits_ = std::move(limits);
	ibv_ext_log(IBV_EXT_LOG_INFO, "cache %s: monitor %s, %s", label_.c_str(), monitor,
		    limits_.c_str());
}

void Statistics::log_unpublished(int error) const
{
	std::array<char, 128> buffer{};
	ibv_ext_log(IBV_EXT_LOG_INFO, "cache %s: vext stat will not see it: %s", label_.c_str(),
		    strerror_r(error, buffer.data(), buffer.size()));
}

void Statistics::log_summary() const
{
	const vext_mr_cache_stats stats = counts();
	ibv_ext_log(IBV_EXT_LOG_INFO,
		    "cache %s: closed after %" PRIu64 " hits, %" PRIu64 " misses, %" PRIu64
		    " bypasses, %" PRIu64 " invalidations, %" PRIu64 " evictions",
		    label_.c_str(), stats.hits, stats.misses, stats.bypasses, stats.invalidations,
		    stats.evictions);
	for (size_t i = 0; i < bypasses.size(); i++)
		if (stats.bypasses_by_reason[i])
			ibv_ext_log(IBV_EXT_LOG_INFO, "cache %s: bypassed, %s: %" PRIu64,
				    label_.c_str(), bypasses[i].name, stats.bypasses_by_reason[i]);
	for (size_t i = 0; i < invalidations.size(); i++)
		if (stats.invalidations_by_reason[i])
			ibv_ext_log(IBV_EXT_LOG_INFO, "cache %s: invalidated, %s: %" PRIu64,
				    label_.c_str(), invalidations[i],
				    stats.invalidations_by_reason[i]);
}

} // namespace vext::cache
