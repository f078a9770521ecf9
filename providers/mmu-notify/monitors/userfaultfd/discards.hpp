// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Keeps pages from being watched while a discard of them may be under way.
//
// A discard's event comes before its pages go, and nothing says when they have. A pin made in
// between would be stale for good. So the event marks the range, and a mark stays for a grace
// period: until every thread has been seen outside the call that it was in. A thread that sleeps
// interruptibly is in no madvise, and one whose user time has advanced has returned from it.
#pragma once

#include <array>
#include <chrono>

#include "util/mutex.hpp"
#include "util/slab.hpp"

namespace vext::mmu {

// A set of addresses in a fixed space. It may hold more than was added.
class Marks {
public:
	void add(Range range);
	bool overlaps(Range range) const;
	// Visits ranges that together are the set.
	template <typename Visit> void each(Visit &&visit) const
	{
		std::for_each_n(ranges_.begin(), count_, visit);
	}

private:
	std::array<Range, 32> ranges_{};
	size_t count_ = 0;
};

// It never waits, and does not call the allocator. Not thread safe.
class GracePeriod {
public:
	// False if the threads cannot be listed just now.
	bool begin();
	// Whether all have left the calls that they were in at the last begin() that succeeded.
	bool is_over();

private:
	struct Thread {
		pid_t id;
		int64_t user_time; // negative if it is not known
	};

	bool list_threads();

	Slab<Thread> threads_;
	size_t awaited_ = 0; // the first so many
	std::chrono::steady_clock::time_point not_before_;
};

class Discards {
public:
	// A discard can outlast the monitor that heard of it, so one leaves its marks to the next.
	// The two must not run at once.
	explicit Discards(Mutex &monitor_lock);
	void bequeath() const;

	// These two, and the one before, need the monitor's lock.
	void mark(Range pages) { newer_.add(pages); }
	bool is_marked(Range pages) const
	{
		return older_.overlaps(pages) || newer_.overlaps(pages);
	}

	// Whether the discards of these pages that were marked before this call have ended. Without
	// the monitor's lock.
	bool have_ended(Range pages);

private:
	Mutex &monitor_lock_;
	Marks older_; // from before the grace period began
	Marks newer_;

	Mutex grace_lock_; // comes before the monitor's
	GracePeriod grace_;
	bool has_begun_ = false;
};

} // namespace vext::mmu
