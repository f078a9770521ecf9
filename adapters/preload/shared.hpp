// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the PDs of one process have in common.
#pragma once

#include <atomic>
#include <mutex>

#include <infiniband/vext_mr_cache.h>

#include "adapters/common/report.hpp"
#include "adapters/common/run.hpp"
#include "protections.hpp"
#include "util/fork_tracking.hpp"

namespace vext::preload {

struct Shared {
	// Null if there is no cache to be had.
	const vext_mr_cache_ops *cache_ops();

	void count(adapter::Figure figure) const
	{
		if (!report)
			return;
		report->note_use(adapter::Stack::verbs);
		report->count(adapter::Stack::verbs, figure);
	}

	// Says why the process gets no caching, if the user has asked to hear of that.
	void explain(const char *why)
	{
		if ((adapter::options().strict || adapter::options().stats) &&
		    !has_explained.exchange(true))
			adapter::go_without("nothing is cached", why);
	}

	// Only for one who asks, as every thread would write to it. `vext stat` shows our caches.
	adapter::Report *const report =
		adapter::options().wants_counts() ? &adapter::Report::get() : nullptr;
	Protections protections;
	ForkTracker fork_tracking;
	std::atomic<bool> has_explained{false};
	// Held to open or close a cache, which allocates under a lock of the cache's. A thread that
	// cannot have it goes without, as it may hold the allocator's lock.
	std::mutex opening;
	std::atomic<uint64_t> caches{0};

private:
	std::atomic<const vext_mr_cache_ops *> ops_{nullptr};
	std::atomic<bool> missing_{false};
};

inline const vext_mr_cache_ops *Shared::cache_ops()
{
	if (ops_ || missing_)
		return ops_;
	const auto *found =
		static_cast<const vext_mr_cache_ops *>(ibv_get_ext_op(nullptr, VEXT_MR_CACHE_OPS));
	if (found)
		ops_ = found;
	else
		missing_ = true;
	if (missing_ && adapter::options().strict)
		adapter::go_without("nothing is cached", "there is no usable " VEXT_MR_CACHE_OPS);
	return ops_;
}

} // namespace vext::preload
