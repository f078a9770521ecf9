// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Chooses what to evict. A hit may not write to a shared list, so this is the clock algorithm: an
// entry that has been used since the hand last passed it gets another round. Needs the cache's
// lock.
#pragma once

#include "holders.hpp"

namespace vext::cache {

class Clock {
public:
	explicit Clock(const Holders &holders) : holders_(holders) {}

	// Every cached entry. One leaves by unlinking itself.
	EntryList &entries() { return ring_; }

	// The get that made the entry does not count as a use.
	void add(Entry &entry)
	{
		entry.gets_at_last_look = holders_.usage(entry).gets;
		ring_.push_back(entry);
	}

	// An idle entry, or null after passing so many held ones. count: how many entries there
	// are.
	Entry *victim(uint64_t count, uint64_t max_held)
	{
		// Other threads may use entries as fast as we pass them, so only one round spares
		// any.
		for (uint64_t passed = 0, held = 0; passed < 2 * count && held < max_held;
		     passed++) {
			Entry &entry = ring_.front();
			const auto usage = holders_.usage(entry);
			const bool used =
				std::exchange(entry.gets_at_last_look, usage.gets) != usage.gets;
			if (usage.holds > 0)
				held++;
			else if (!used || passed >= count)
				return &entry;
			ring_.pop_front();
			ring_.push_back(entry);
		}
		return nullptr;
	}

private:
	const Holders &holders_;
	EntryList ring_;
};

} // namespace vext::cache
