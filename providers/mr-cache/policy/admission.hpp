// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Decides whether a miss is worth watching and keeping.
//
// It keeps an account. When an entry dies or is pushed out, what its hits saved is paid in, and
// what its miss and its event cost is taken out. Entries that live on are in neither column, so
// they cannot hide the losses of others. While there is credit, every miss is admitted. Once it is
// spent, none is, until a small share of the time spent on uncached pins has paid for another try.
#pragma once

#include <array>
#include <chrono>

#include "store/holds.hpp"

namespace vext::cache {

using Nanoseconds = std::chrono::nanoseconds;

// Guarded by the store's lock.
class Admission {
public:
	// delay: how long the monitor holds up a thread that changes watched memory. Until this is
	// called, everything is admitted.
	void turn_on(Nanoseconds delay);

	bool is_on() const { return on_; }
	bool admits(size_t bytes)
	{
		const bool owed = owed_sizes_[size_of(bytes)];
		owed_sizes_[size_of(bytes)] = false;
		return owed || !in_debt();
	}

	// Of the misses that are not admitted, only some are timed.
	bool wants_sample(size_t bytes) { return ++refusals_ % sample_every(bytes) == 0; }
	void note_uncached_pin(size_t bytes, Nanoseconds time);
	// For an entry that is about to leave for a reason that may recur.
	void settle(const Region &region);
	// For threads that the monitor has held up, and how long it now says that takes.
	void note_delays(uint64_t count, Nanoseconds each);
	// Call it after the last two.
	void judge();

private:
	// Beside a large pin the clock costs nothing. Seven is a prime, and so seldom keeps step
	// with a program's loop.
	static int sample_every(size_t bytes) { return bytes >= 256 << 10 ? 1 : 7; }
	static size_t size_of(size_t bytes) { return std::bit_width(bytes); }

	bool in_debt() const { return debt_ > Nanoseconds::zero(); }

	// Roughly what one watch costs in all.
	Nanoseconds unit() const { return event_ + std::chrono::microseconds(25); }
	Nanoseconds &pin_time(size_t bytes) { return pin_times_[size_of(bytes)]; }

	bool on_ = false;
	uint64_t refusals_ = 0;
	Nanoseconds event_{}; // what one costs
	Nanoseconds credit_{}, debt_{};
	// By size. Only uncached pins count: a buffer's first pin may also fault its pages in, and
	// no hit saves that.
	std::array<Nanoseconds, 65> pin_times_{};
	// The sizes whose pins have paid for a try. Their next miss is admitted even if others have
	// spent that try by then.
	std::array<bool, 65> owed_sizes_{};
};

// Keys that end at their put have an account of their own, so that they cannot close the cache to
// what it would keep. The index is Request::ends_at_put.
using Admissions = std::array<Admission, 2>;

} // namespace vext::cache
