// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Chooses what to evict. A hit may not write to a shared list or read the time. It only sets a bit,
// which these look at now and then. All need the store's lock.
#pragma once

#include "store/store.hpp"

namespace vext::cache {

// Passes the bit on to the two that want it.
inline void note_use(Registration &registration)
{
	if (holds::take_use(registration)) {
		registration.referenced = true;
		registration.idle_sweeps = 0;
	}
}

// The clock algorithm: a registration that has been used since the hand last passed it gets another
// round. Gives an idle one, or null after passing so many held ones.
inline Registration *choose_victim(Queue &ring, uint64_t count, uint64_t max_held)
{
	// Other threads may use them as fast as we pass them, so only the first round spares any.
	for (uint64_t passed = 0, held = 0; passed < 2 * count && held < max_held; passed++) {
		Registration &candidate = ring.front();
		note_use(candidate);
		const bool used = std::exchange(candidate.referenced, false);
		if (holds::seems_held(candidate))
			held++;
		else if (!used || passed >= count)
			return &candidate;
		ring.pop_front();
		ring.push_back(candidate);
	}
	return nullptr;
}

// With an idle lifetime, every registration is looked at this many times in each.
constexpr uint8_t sweeps_per_lifetime = 4;

// Called once in each sweep. True if the registration has been idle for a whole lifetime, which the
// first sweep that finds it idle begins.
inline bool has_expired(Registration &registration)
{
	// In this order, so that a get and put between the two cannot pass unseen.
	const bool held = holds::seems_held(registration);
	registration.idle_sweeps = held ? 0 : registration.idle_sweeps + 1;
	note_use(registration);
	return registration.idle_sweeps > sweeps_per_lifetime;
}

} // namespace vext::cache
