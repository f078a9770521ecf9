// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a cache counts, the names of the reasons, and how they are logged. Thread safe.
#pragma once

#include <array>
#include <atomic>
#include <string>

#include "source/source.hpp"
#include "store/shard.hpp"

namespace vext::cache {

class Statistics {
public:
	// The name may be null.
	explicit Statistics(const char *name) : label_(name ? name : "(unnamed)") {}

	// Returns a number that rises with this shard's count. The first thread to count in a shard
	// has a counter there to itself, and needs no atomic instruction: that is a sixth of a hit.
	uint64_t count_hit()
	{
		Shard &shard = hits_[my_shard];
		if (shard.owner.load(std::memory_order_relaxed) != this_thread()) [[unlikely]]
			return count_foreign_hit(shard);
		const uint64_t count = shard.owners_count.load(std::memory_order_relaxed) + 1;
		shard.owners_count.store(count, std::memory_order_relaxed);
		return count;
	}
	void count_eviction() { add(evictions_, 1); }
	void count_wasted_eviction() { add(wasted_evictions_, 1); }
	void count_merges(uint64_t count) { add(merges_, count); }
	void count_invalidations(vext_mr_invalidation_reason reason, uint64_t count)
	{
		add(invalidations_[reason], count);
	}
	// A miss, or else a bypass. It logs too, so call it under no lock.
	void count_miss(Refusal bypassed, Range range);

	// The members that are counted here. The others are zero.
	vext_mr_cache_stats counts() const;

	// Before the cache is used.
	void log_start(const char *monitor, std::string limits);
	void log_unpublished(int error) const;
	void log_summary() const;

private:
	using Counter = std::atomic<uint64_t>;

	static uint64_t add(Counter &counter, uint64_t count)
	{
		return counter.fetch_add(count, std::memory_order_relaxed);
	}

	// Two cache lines apart, as processors fetch them in pairs.
	struct alignas(128) Shard {
		std::atomic<const void *> owner{nullptr};
		Counter owners_count{0}, others_count{0};
	};

	// No two threads that are alive have the same. One that inherits it inherits the counters.
	static const void *this_thread() { return &my_shard; }

	static uint64_t count_foreign_hit(Shard &shard)
	{
		if (const void *none = nullptr; !shard.owner.load(std::memory_order_relaxed))
			shard.owner.compare_exchange_strong(none, this_thread());
		return add(shard.others_count, 1);
	}

	std::array<Shard, shard_count> hits_;
	Counter misses_{0}, evictions_{0}, wasted_evictions_{0}, merges_{0};
	std::atomic<bool> has_logged_thrashing_{false};
	std::string limits_; // in words
	std::array<Counter, VEXT_MR_MAX_REASONS> bypasses_{}, invalidations_{};
	const std::string label_; // names the cache in the log
};

const char *bypass_name(vext_mr_bypass_reason reason);
const char *invalidation_name(vext_mr_invalidation_reason reason);

} // namespace vext::cache
