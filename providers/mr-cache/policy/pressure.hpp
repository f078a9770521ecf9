// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Takes idle registrations from any cache of the process: for one that lacks room, or for a fork.
#pragma once

#include "reclaimer.hpp"

namespace vext::cache {

// Call it under no lock. It never allocates.
class Pressure {
public:
	// Keeps a cache within reach for as long as it lives.
	class Member : public boost::intrusive::list_base_hook<> {
	public:
		Member(Pressure &pressure, Reclaimer &reclaimer, bool flushes_on_fork);
		// Waits for the threads that are evicting from it.
		~Member();
		Member(const Member &) = delete;

	private:
		friend Pressure;
		Pressure &pressure_;
		Reclaimer &reclaimer_;
		const bool flushes_on_fork_;
		size_t visitors_ = 0;
		bool leaving_ = false;
	};

	Tally &tally() { return tally_; }
	Releases &releases() { return releases_; }

	// Each says whether it released anything. With dead_first, nothing is evicted if something
	// dead could be released.

	// For a cache that has reached a limit.
	bool make_room(Reclaimer &own, Amount lacking, bool dead_first) noexcept;
	// For a registration that failed for lack of resources.
	bool relieve_shortage(Amount wanted, bool dead_first) noexcept;

	// A fork copies every pinned page at once, and its child keeps every MR alive.
	void before_fork() noexcept;

private:
	template <typename Wants, typename Visit> bool visit_each(Wants &&wants, Visit &&visit);

	std::mutex lock_; // guards the list and its members; never held while visiting
	std::condition_variable left_;
	boost::intrusive::list<Member> members_;
	Tally tally_;
	Releases releases_;
};

} // namespace vext::cache
