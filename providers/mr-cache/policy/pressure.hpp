// Takes idle regions from any cache of the process: for one that lacks room, or for a fork.
#pragma once

#include "evictor.hpp"

namespace vext::cache {

// Call it under no lock. It never allocates.
class Pressure {
public:
	// Keeps a cache within reach for as long as it lives.
	class Member : public boost::intrusive::list_base_hook<> {
	public:
		Member(Pressure &pressure, Evictor &evictor, const Registrar &registrar,
		       bool flushes_on_fork);
		// Waits for the threads that are evicting from it.
		~Member();
		Member(const Member &) = delete;

	private:
		friend Pressure;
		Pressure &pressure_;
		Evictor &evictor_;
		const Registrar &registrar_;
		const bool flushes_on_fork_;
		size_t visitors_ = 0;
		bool leaving_ = false;
	};

	// Charges a region to the budget of the cache with that evictor. False if there is no room
	// to be had.
	bool charge(Budget &budget, Evictor &own, Region &region) noexcept;

	// Frees more and more of a device's resources, for one registration that lacks them.
	class Relief {
	public:
		Relief(Pressure &pressure, uint64_t bytes) : pressure_(pressure), wanted_{bytes, 1}
		{
		}
		// False if another try would be in vain.
		bool free_more() noexcept;

	private:
		Pressure &pressure_;
		Amount wanted_;
		uint64_t releases_seen_ = pressure_.releases.ended;
		int tries_ = 0, evictions_ = 0;
		std::chrono::milliseconds waited_{0};
	};

	// A fork copies every pinned page at once, and its child keeps every MR alive.
	void before_fork() noexcept;

	Tally tally;
	Releases releases;

private:
	template <typename Wants, typename Visit> bool visit_each(Wants &&wants, Visit &&visit);
	template <typename Wants>
	bool free(Wants &&wants, Amount wanted, bool dead_first, bool thoroughly);

	std::mutex lock_; // guards the list and its members; never held while visiting
	std::condition_variable left_;
	boost::intrusive::list<Member> members_;
};

} // namespace vext::cache
