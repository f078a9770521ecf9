// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "admission.hpp"

namespace vext::cache {
namespace {

using namespace std::chrono_literals;

// In units. A cache starts with the most credit, and a new try gets a few units.
constexpr int most_credit = 64, credit_for_a_try = 4, most_debt = 1024;

// Tries may cost one part in so many of the time that uncached pins take.
constexpr int share_for_tries = 32;

// So many hits pay for an entry whatever the clock says. Times are noisy, and unknown at first.
constexpr int hits_that_pay = 24;

// A miss that took longer was preempted.
constexpr Nanoseconds longest_miss = 200us;

} // namespace

void Admission::turn_on(Nanoseconds delay)
{
	on_ = true;
	note_delays(0, delay);
	credit_ = most_credit * unit();
}

void Admission::note_uncached_pin(size_t bytes, Nanoseconds time)
{
	// It falls at once and rises slowly, and so stays near the time of a repeated pin.
	Nanoseconds &usual = pin_time(bytes);
	usual = usual == 0ns || time < usual ? time : usual + (time - usual) / 256;
	if (!in_debt())
		return;
	debt_ -= sample_every(bytes) * time / share_for_tries;
	owed_sizes_[size_of(bytes)] = !in_debt();
}

void Admission::settle(const Region &region)
{
	if (!on_ || region.terms.account != Account::pinned_bytes)
		return;
	const Nanoseconds miss = std::min(Nanoseconds(region.miss_ns), longest_miss);
	// A hit also saves deregistering, for which we count half as much again.
	const Nanoseconds each_hit =
		std::max(pin_time(region.bytes()) * 3 / 2, (miss + event_) / hits_that_pay);
	credit_ += static_cast<int64_t>(holds::hits(region)) * each_hit - miss;
}

void Admission::note_delays(uint64_t count, Nanoseconds each)
{
	// As much again stands for what we do not time: the reaper's work, and letting the mapping
	// go.
	event_ = 2 * each;
	credit_ -= static_cast<int64_t>(count) * event_;
}

// The next try's credit is borrowed in advance. That way a try lasts for several misses, and cannot
// always fall on the same step of a program's loop.
void Admission::judge()
{
	credit_ = std::min(credit_, most_credit * unit());
	if (!on_ || credit_ >= 0ns)
		return;
	const Nanoseconds loan = credit_for_a_try * unit() - credit_;
	debt_ = std::min(std::max(debt_, 0ns) + loan, most_debt * unit());
	credit_ += loan;
}

} // namespace vext::cache
