// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One PD's cache, and the MRs that the program has borrowed from it.
//
// Providers keep private state behind struct ibv_mr, and inline verbs hand it straight to them. So
// the program gets the provider's own MR, never a copy, and borrows it exclusively.
#pragma once

#include <shared_mutex>

#include <boost/intrusive/set.hpp>
#include <boost/intrusive/slist.hpp>

#include "shared.hpp"
#include "util/mutex.hpp"
#include "util/range.hpp"

namespace vext::preload {

constexpr unsigned local_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING;

// The real ibv_dereg_mr.
int deregister(ibv_mr *mr);

class Domain {
public:
	Domain(Shared &shared, ibv_pd *pd);
	// It must have been dissolved.
	~Domain() = default;
	Domain(const Domain &) = delete;

	ibv_context *context() const { return context_; }
	// Whether this may be the same PD in the kernel.
	bool resembles(const ibv_pd &pd) const;

	// Null if the request has to go to libibverbs.
	ibv_mr *lend(Range range, unsigned access);
	// Ends a loan. False if there was none, or if the MR is now the program's to deregister.
	// An allocator may call this from inside one of our calls to it, so it waits for nothing.
	// nested: whether this thread is inside the adapter already.
	bool take_back(ibv_mr *mr, bool nested);
	// If the MR is lent, makes it the program's own.
	void give_away(ibv_mr *mr);

	// Has the reaper deregister the idle MRs that touch the range. This thread frees nothing.
	void evict(Range range);

	// The next two wait for no other thread for long. They give false if one is in their way,
	// or is still deregistering an idle MR, and can then be called again.

	// Deregisters the idle MRs. Those that are lent will not be kept.
	bool release_idle();
	// Gives every lent MR away and closes the cache, which leaves the PD as it would be without
	// us. A later lend starts afresh.
	bool dissolve();

private:
	// The cache's context for one MR.
	struct Loan : boost::intrusive::set_base_hook<>, boost::intrusive::slist_base_hook<> {
		ibv_mr *mr = nullptr;		 // null once it is the program's own
		const vext_mr *handle = nullptr; // null until it is first lent
		uint64_t forks = 0;		 // when it was lent
		bool idle = false;		 // it counts in idle_
	};
	struct MrOf {
		using type = const ibv_mr *;
		type operator()(const Loan &loan) const { return loan.mr; }
	};

	static ibv_mr *reg(void *self, ibv_pd *pd, const vext_mr_request *request, void **context);
	static int dereg(void *self, ibv_mr *mr, void *context);

	void open();
	void look_at_bypasses();
	// While an MR is idle, libibverbs' fork tracking does not count it.
	bool untracks() const { return shared_.fork_tracking.known() == ForkTracking::needless; }
	void disown(Loan &loan);
	void revoke_disowned(std::unique_lock<Mutex> &guard);

	Shared &shared_;
	ibv_pd *const pd_;
	ibv_context *const context_;
	const ibv_device *const device_;
	const uint32_t kernel_handle_;

	// Exclusive to open and close the cache, shared to use it. It is only ever tried, as
	// its holder may be waiting for an allocator's lock that this thread has.
	std::shared_mutex life_;
	const vext_mr_cache_ops *ops_ = nullptr;
	vext_mr_cache *cache_ = nullptr;
	bool refused_ = false;
	std::atomic<size_t> idle_{0}; // MRs that the program has deregistered, and we have not
	std::atomic<uint64_t> protections_seen_{0}, first_loans_{0};

	// Guards the loans. Nothing allocates or calls the cache under it.
	Mutex lock_;
	boost::intrusive::set<Loan, boost::intrusive::key_of_value<MrOf>> loans_;
	// Their MRs are the program's, but their handles are still held.
	boost::intrusive::slist<Loan> disowned_;
};

} // namespace vext::preload
