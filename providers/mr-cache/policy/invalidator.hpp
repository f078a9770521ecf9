// Takes the regions of one cache out of it when their memory has changed.
#pragma once

#include "releaser.hpp"
#include "source/reports.hpp"
#include "stats/statistics.hpp"

namespace vext::cache {

class Invalidator {
public:
	Invalidator(Store &store, Reports &reports, Releaser &releaser, Admissions &admissions,
		    Statistics &statistics)
		: store_(store), reports_(reports), releaser_(releaser), admissions_(admissions),
		  statistics_(statistics)
	{
	}

	// These need the store's lock.

	// Applies the reports so far, and leaves releasing what they end to the reaper.
	void catch_up()
	{
		if (!reports_.any())
			return;
		read_reports();
		releaser_.leave_dead_to_reaper();
	}

	// With none to read, this still makes their descriptor quiet.
	void read_reports()
	{
		reports_.read([this](void *cookie, vext_mr_invalidation_reason reason) {
			invalidate(*static_cast<Region *>(cookie), reason);
		});
		admissions_[0].note_delays(reports_.channel()->delays,
					   reports_.channel()->delay_ns);
	}

	void invalidate(Region &region, vext_mr_invalidation_reason reason)
	{
		statistics_.count_invalidations(reason, store_.retire(region));
	}

	// Asks each polled watch once, and drops the lock meanwhile. It takes no hold, which would
	// make close fail.
	void poll(Store::Guard &guard)
	{
		auto &polled = store_.polled();
		for (size_t left = polled.size(); left && !polled.empty(); left--) {
			Region &region = polled.front();
			polled.pop_front();
			polled.push_back(region);
			std::shared_ptr<Watch> watch = region.watch;
			const bool held = holds::seems_held(region);
			guard.unlock();
			const bool keep = watch->is_worth_keeping(held);
			guard.lock();
			if (!keep && region.watch == watch)
				invalidate(region, VEXT_MR_INVALIDATED_UNMAPPED);
			// Ours may be the last pointer.
			guard.unlock();
			watch.reset();
			guard.lock();
		}
	}

private:
	Store &store_;
	Reports &reports_;
	Releaser &releaser_;
	Admissions &admissions_;
	Statistics &statistics_;
};

} // namespace vext::cache
