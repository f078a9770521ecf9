// Lets a miss register more than its own pages, so that later gets need not register at all.
//
// A miss takes in the entries that it overlaps, and where misses walk upwards through memory, it
// runs ahead of them. Both are paid for from a credit: each byte that is asked for adds four, and
// each registration spends its size. Without that, a stream of overlapping requests would register
// the square of its length.
#pragma once

#include "source/surroundings.hpp"
#include "store/store.hpp"

namespace vext::cache {

// What a miss is to register.
struct Scope {
	Range range;
	Walk walk{};
	bool meets_entries = false; // it may cover some, which it is then to end
};

// Guarded by the store's lock.
class Widening {
public:
	// For a miss of these pages, which may be widened to most bytes, of which a quarter may lie
	// ahead. Without surroundings none does. It may drop the lock for a while.
	Scope choose(Store &store, Store::Guard &guard, const Request &request, Range own,
		     uint64_t most, const Surroundings *surroundings);

	// A wider range could not be kept, so do not try again at once.
	void note_failure() { credit_ = 0; }

private:
	uint64_t credit_ = 0;
};

} // namespace vext::cache
