// Chooses the idle regions of one cache that must go although they are still true.
//
// A hit may not write to a shared list or read the time. It only sets a bit, which is looked at
// here now and then.
#pragma once

#include "invalidator.hpp"

namespace vext::cache {

class Evictor {
public:
	Evictor(Store &store, Invalidator &invalidator, Releaser &releaser, const Budget &budget,
		Statistics &statistics)
		: store_(store), invalidator_(invalidator), releaser_(releaser), budget_(budget),
		  statistics_(statistics)
	{
	}

	// These are called under no lock.

	// Each releases on this thread, and says whether there was anything to release.
	bool release_dead();
	bool make_room(Amount wanted, bool thoroughly);
	// Has the reaper release the chosen ones that are idle. See Releaser::finish().
	int evict_by_reaper(const Selection &which);

	// These need the store's lock, and leave what they evict dead.

	void evict_idle(const Selection &which);
	// Keeps the account of idle bytes within its limit.
	void trim_idle_bytes();
	// Evicts those that have been idle for their lifetime, if it is time to look. Gives the
	// next such time.
	Clock::time_point sweep();
	// Whether sweep() must be called, now that a region has been cached.
	bool wants_sweeps() const { return budget_.limits().idle && next_sweep_ == never; }

	const Budget &budget() const { return budget_; }

private:
	void evict(Region &region);
	Region *choose_victim(Amount wanted, Amount freed, bool thoroughly);

	Store &store_;
	Invalidator &invalidator_;
	Releaser &releaser_;
	const Budget &budget_;
	Statistics &statistics_;
	Clock::time_point next_sweep_ = never;
};

} // namespace vext::cache
