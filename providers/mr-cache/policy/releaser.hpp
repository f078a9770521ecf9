// Releases the regions of one cache that nobody holds: ends their watches and deregisters them.
#pragma once

#include "budget.hpp"
#include "providers/mmu-notify/admission.hpp"
#include "registrar.hpp"
#include "store/store.hpp"
#include "worker.hpp"

namespace vext::cache {

using Nanoseconds = std::chrono::nanoseconds;

// Keys that end at their put are judged apart, so that they cannot close the cache to what it would
// keep. The index is Kind::ends_at_put. Guarded by the store's lock.
using Admissions = std::array<mmu::Admission, 2>;

// Counts releases in the whole process, for those who are short of what they free.
struct Releases {
	// A thread that releases may need an allocator's lock that one who waits for it holds. So
	// it gets a second, and another for each GiB that is being unpinned.
	std::chrono::milliseconds patience() const
	{
		return std::chrono::milliseconds(1000 + (running_bytes >> 20));
	}

	std::atomic<uint64_t> running_bytes{0}, ended{0};
};

// A call that takes the store's lock as an argument drops it for a while.
class Releaser {
public:
	// reaper is the job that calls release_dead() when the program makes no call.
	Releaser(Store &store, Registrar &registrar, Budget &budget, Admissions &admissions,
		 Releases &releases, Job &reaper)
		: store_(store), registrar_(registrar), budget_(budget), admissions_(admissions),
		  releases_(releases), reaper_(reaper)
	{
	}

	// Returns the error of deregistering it.
	int release(Store::Guard &guard, Region &region);
	// Deregisters an MR that a miss has made for the region, and does not want. Under no lock.
	void discard(const Region &region, const vext_mr &mr) noexcept;
	// For an error that no caller will see. The next flush gives it.
	void remember(int error);

	// The chosen ones that are in this state now. Gives the first error.
	int release_each(Store::Guard &guard, Region::State state, const Selection &which);
	// Those that are dead now. False if there are none.
	bool release_dead(Store::Guard &guard, bool on_reaper = false);
	// Needs the store's lock.
	void leave_dead_to_reaper();

	// These see to it that the chosen regions that are dead now, or being released, have gone.
	// They give the error of one that is stuck.

	// ETIMEDOUT if another thread is held up. With by_reaper this thread deregisters nothing,
	// as it may hold the allocator's lock.
	int finish(Store::Guard &guard, const Selection &which, bool by_reaper);
	// Tries the stuck ones again, and waits for as long as it takes.
	int release_all(Store::Guard &guard, const Selection &which);
	// For all regions. It too tries again and waits, but gives what has been remembered.
	int flush(Store::Guard &guard);

private:
	bool wait(Store::Guard &guard, const Selection &which, uint64_t before, bool with_patience);
	Region *first(Region::State state, const Selection &which, uint64_t before = UINT64_MAX);

	Store &store_;
	Registrar &registrar_;
	Budget &budget_;
	Admissions &admissions_;
	Releases &releases_;
	Job &reaper_;
	std::condition_variable_any ended_;
	std::atomic<int> unreported_{0};
};

} // namespace vext::cache
