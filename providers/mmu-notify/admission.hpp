// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Decides whether a registration is worth watching and keeping.
//
// When an entry ends, in whatever way, we count what it cost beyond a plain registration, less what
// its hits saved. Such losses may take a 32nd of the time: each closes the cache to new entries for
// 32 times as long. Entries that live on are not counted, so they cannot hide the losses of others.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>

#include "settings/settings.hpp"

namespace vext::mmu {

// Not thread safe.
class Admission {
public:
	using Clock = std::chrono::steady_clock;
	using Nanoseconds = std::chrono::nanoseconds;

	// For one who cannot time the pins, as a stack makes them. It takes them for a card's, and
	// so errs towards keeping.
	static Admission for_a_stack()
	{
		using namespace std::chrono_literals;
		Admission admission;
		for (size_t bytes = 1; bytes < SIZE_MAX / 4; bytes *= 2)
			admission.pin_time(bytes) =
				30us + Nanoseconds(std::min<size_t>(bytes / 64, 1 << 30));
		return admission;
	}

	bool is_on() const { return on_; }

	// It is enough that the cache will be open by the end of this pin. Otherwise small buffers
	// would use up every turn that a large one has waited for.
	bool admits(size_t bytes, Clock::time_point now)
	{
		opens_at_ = std::max(opens_at_, now - most_credit);
		return !on_ || opens_at_ <= now + pin_time(bytes);
	}

	// Only pins that are not kept count: a buffer's first pin may also fault its pages in, and
	// no hit saves that. The time falls at once and rises slowly.
	void note_uncached_pin(size_t bytes, Nanoseconds time)
	{
		Nanoseconds &usual = pin_time(bytes);
		usual = !usual.count() || time < usual ? time : usual + (time - usual) / 256;
	}

	// For an entry that has ended, with what its miss took beside the pin.
	void settle(size_t bytes, uint64_t hits, Nanoseconds miss)
	{
		miss = std::min(miss, longest_step);
		// A hit also saves deregistering, for which we count half as much again.
		const Nanoseconds each_hit =
			std::max(pin_time(bytes) * 3 / 2, (miss + event_) / hits_that_pay);
		lose(miss - std::min<Nanoseconds>(static_cast<int64_t>(hits) * each_hit,
						  most_credit / share));
	}

	// For the time that ending a watch took.
	void note_unwatch(Nanoseconds time) { lose(std::min(time, longest_step)); }

	// Takes the channel's members of these names, after the entries that its events ended have
	// been settled.
	void note_delays(uint64_t delays, uint64_t delay_ns)
	{
		// As much again stands for what our threads do about an event.
		event_ = 2 * Nanoseconds(delay_ns);
		lose(static_cast<int64_t>(delays - std::exchange(delays_, delays)) * event_);
	}

	// So many hits pay for an entry whatever the clock says, as pins are not timed at first.
	static constexpr int hits_that_pay = 24;

private:
	static constexpr int share = 32;
	// The cache can lose a 32nd of the first at once, and is never closed for longer than the
	// second.
	static constexpr std::chrono::milliseconds most_credit{250}, most_debt{500};
	// What takes longer was preempted.
	static constexpr Nanoseconds longest_step = std::chrono::milliseconds(1);

	void lose(Nanoseconds time)
	{
		opens_at_ += share * time;
		if (time.count() > 0)
			opens_at_ = std::min(opens_at_, Clock::now() + most_debt);
	}

	Nanoseconds &pin_time(size_t bytes) { return pin_times_[std::bit_width(bytes)]; }

	const bool on_ = settings::admission.is_on();
	Clock::time_point opens_at_;
	uint64_t delays_ = 0;
	Nanoseconds event_{}; // what one costs
	std::array<Nanoseconds, 65> pin_times_{};
};

} // namespace vext::mmu
