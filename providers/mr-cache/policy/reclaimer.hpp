// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Decides what leaves one cache, and releases it: ends its watch and deregisters it.
#pragma once

#include "admission.hpp"
#include "budget.hpp"
#include "jobs.hpp"
#include "reaper.hpp"
#include "source/registrar.hpp"
#include "source/sources.hpp"
#include "stats/statistics.hpp"
#include "store/store.hpp"

namespace vext::cache {

// Counts releases in the whole process, for those who are short of what they free.
struct Releases {
	std::atomic<uint64_t> running_bytes{0}, ended{0};
};

class Reclaimer {
public:
	Reclaimer(Store &store, Sources &sources, Registrar &registrar, Budget &budget,
		  Statistics &statistics, Releases &releases)
		: store_(store), sources_(sources), registrar_(registrar), budget_(budget),
		  statistics_(statistics), releases_(releases)
	{
	}

	// Who releases what the program's threads find dead. Set it before the first get.
	void set_reaper(Reaper *reaper) { reaper_ = reaper; }

	// Invalidates the regions whose changes have been reported, and leaves releasing them to
	// the reaper. Needs the store's lock.
	void apply_changes();

	// Call it after a registration has been cached. Needs the store's lock.
	void start_sweeps();

	// Ends a registration that nobody holds, and returns the error of deregistering it. mr is
	// null if it never had one. It drops the lock for a while.
	int release(Store::Guard &guard, Registration &registration, const vext_mr *mr);

	// Ends the registrations of a PD or a pool that nobody can find any more, and waits for
	// those that others are ending. Gives the error of one that is left. It drops the lock for
	// a while.
	int release_all(Store::Guard &guard, const Selection &which);

	// Pools stay. It drops the lock for a while.
	void invalidate_host_memory(Store::Guard &guard);

	// Gives back the registration's part of the budget, if it has one.
	void refund(Registration &registration, uint64_t bytes);

	// The rest are called under no lock. Only invalidate(), flush() and the two after it wait
	// for another thread.

	// False if this thread may not take the lock.
	bool catch_up();
	// The calls of those names, and a put for a hold that the caller of get will never see.
	int put(const vext_mr *mr, bool revoke);
	void put_unseen(const Handle &handle);
	// Deregisters an MR that never became a registration's.
	void discard(const Owner &owner, const vext_mr &mr) noexcept;

	// The reaper's round. Returns the time by which it wants another.
	Clock::time_point reap();
	// A round of the device timer. False if no device memory is left.
	bool reap_devices();
	// Releases what is dead, if there is no reaper to do so any more.
	void reap_if_abandoned();
	// ETIMEDOUT if it gave up waiting for another thread's release, or the error of an MR that
	// is left.
	int invalidate(Range pages);
	void invalidate(Region &region);

	// Each says whether it released anything.
	bool release_dead();
	bool evict(Amount wanted, bool thoroughly);

	// On return every idle registration has been deregistered, or has failed again. Gives the
	// first error that nobody has been told.
	int flush();
	// These have the reaper release idle registrations, and wait for as long as it gets on.
	// They are for a thread that may hold the allocator's lock, and so must not deregister by
	// itself. The first is false if it gave up, and the second answers as invalidate() does.
	bool flush_by_reaper();
	int evict_by_reaper(Range pages);

	// Keys that end at their put have an account of their own, so that they cannot close the
	// cache to what it would keep.
	Admission &admission(bool ends_at_put) { return admissions_[ends_at_put]; }
	const Budget &budget() const { return budget_; }
	uint64_t pinned_bytes() const { return registrar_.pinned_bytes(); }

private:
	void read_changes();
	void invalidate(Region &region, vext_mr_invalidation_reason reason);
	void evict(Registration &registration);
	template <typename Wanted> void evict_each(Wanted &&wanted);
	void settle_account(const Registration &registration);
	std::chrono::milliseconds patience() const;
	void evict_idle();
	void sweep();
	void examine_devices(Store::Guard &guard);
	Registration *choose_victim_for(Amount wanted, Amount freed, bool thoroughly);
	bool await_reaper(Store::Guard &guard);
	void leave_dead_to_reaper();
	bool release_dead(Store::Guard &guard, bool on_reaper = false);
	int deregister(const Owner &owner, const vext_mr &mr) noexcept;
	int error_of_stuck(Range pages) const;
	int retry_stuck(Store::Guard &guard, const Selection &which);
	int release_from_dead(Store::Guard &guard, Registration &dead);
	void remember(int error);

	Store &store_;
	Sources &sources_;
	Registrar &registrar_;
	Budget &budget_;
	Statistics &statistics_;
	Releases &releases_;
	Reaper *reaper_ = nullptr;
	std::atomic<bool> abandoned_{false}; // the reaper cannot be woken
	std::atomic<int> unreported_{0};

	// Guarded by the store's lock.
	std::array<Admission, 2> admissions_;
	Jobs jobs_;
	const Region *examined_ = nullptr; // by the device timer, which has a reference to it
	uint64_t dead_taken_ = 0, dead_released_ = 0; // from the store's queue
	Clock::time_point next_sweep_ = Clock::time_point::max();
	struct Stuck : boost::intrusive::list_base_hook<> {
		Stuck(const Owner &its_owner, const vext_mr &its_mr, int its_error)
			: owner(its_owner), mr(its_mr), error(its_error)
		{
		}
		Owner owner;
		vext_mr mr;
		int error;
	};
	Arena<Stuck> stuck_places_;
	boost::intrusive::list<Stuck> stuck_; // MRs that failed to deregister, to be tried again
};

} // namespace vext::cache
