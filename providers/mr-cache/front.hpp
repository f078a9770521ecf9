// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include "holders.hpp"
#include "index.hpp"

namespace vext::cache {
class Cache;
}

// What callers point to: all that a hit reads on its way to a handle. It lives in memory that is
// wiped on fork, so in a child every thread lacks a holder, takes the slow path, and finds no
// cache.
struct vext_mr_cache {
	const uint64_t *generation = nullptr; // the channel's
	std::atomic<uint64_t> seen{0};	      // the generation whose events have all been applied
	int (*settle)(vext_mmu_channel *) = nullptr; // if the generation alone does not suffice
	vext_mmu_channel *channel = nullptr;
	vext::cache::Cache *cache = nullptr;
	vext::cache::Lookup lookup;
	vext::cache::HolderTable holders{};

	vext::cache::Holder *my_holder() const
	{
		return holders[vext::cache::thread_slot].load(std::memory_order_relaxed);
	}

	// False if nobody can tell now whether the generation shows every change.
	bool try_settle() const { return !settle || settle(channel) == 0; }

	bool up_to_date() const
	{
		// The first pairs with the monitor's release. The second pairs with the release in
		// Cache::apply_events(), after the changed entries were closed.
		return __atomic_load_n(generation, __ATOMIC_ACQUIRE) ==
		       seen.load(std::memory_order_acquire);
	}
};
