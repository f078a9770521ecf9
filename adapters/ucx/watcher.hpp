// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Watches the regions of UCX's caches, and passes their changes on to UCX. Thread safe.
#pragma once

#include <memory>
#include <mutex>

#include <infiniband/vext_mmu_notify.h>

#include "adapters/common/report.hpp"
#include "library.hpp"
#include "providers/mmu-notify/admission.hpp"
#include "util/fork_tracking.hpp"

namespace vext::ucx {

class Watcher {
public:
	// The watch on one region, which it may outlive.
	struct Record {
		~Record();

		// It stops counting, so that threads which share a region soon stop writing to it.
		void count_hit()
		{
			if (const int so_far = hits.load(std::memory_order_relaxed);
			    so_far < mmu::Admission::hits_that_pay)
				hits.store(so_far + 1, std::memory_order_relaxed);
		}

		Range range;
		const Library *library = nullptr;
		vext_mmu_watch *watch = nullptr;
		Record *next_retired = nullptr;
		bool kept_from_children = false;
		std::atomic<int> hits{0};
		std::chrono::nanoseconds watching{}; // what starting the watch took
	};

	// A failure leaves its reason for ibv_ext_last_error().
	static Result<std::shared_ptr<Watcher>> create(adapter::Report &report);
	Watcher(const vext_mmu_notify_ops &ops, vext_mmu_channel *channel, adapter::Report &report)
		: ops_(ops), channel_(channel), report_(report)
	{
	}
	~Watcher() { ops_.destroy_channel(channel_); }
	Watcher(const Watcher &) = delete;

	// Whether every change of these watched bytes that has taken effect shows in the
	// generation. Under userfaultfd this is the probe.
	bool confirm(Range bytes) const
	{
		return !(channel_->flags & VEXT_MMU_CHANNEL_NEEDS_SETTLE) ||
		       !ops_.confirm(channel_, bytes.addr(), bytes.length(), UINT64_MAX, nullptr);
	}

	// Pairs with the monitor's release.
	uint64_t generation() const
	{
		return __atomic_load_n(channel_->generation, __ATOMIC_ACQUIRE);
	}

	// Tells UCX of the changes so far. Returns a generation up to which it has been told.
	uint64_t catch_up()
	{
		// Pairs with the release in drain(), which comes after UCX was told.
		const uint64_t told = told_.load(std::memory_order_acquire);
		return generation() == told ? told : drain();
	}

	// Null if the monitor refuses, or with VEXT_MMU_REFUSED_NOISY if watches have not been
	// paying.
	Record *watch(const Library &library, Range range, vext_mmu_refusal &refusal) noexcept;
	// Says that UCX has registered the region, and so that changes which leave its pages in
	// place need not be reported. pinned is false if UCX only pins it later, inside another
	// cache.
	void seal(Record &record, bool pinned);
	void unwatch(Record &record);

private:
	uint64_t drain();

	const vext_mmu_notify_ops &ops_;
	vext_mmu_channel *const channel_;
	adapter::Report &report_;
	std::atomic<uint64_t> told_{0};
	ForkTracker fork_tracking_;

	// Held from reading an event until UCX has been told, and to free a record. It may be taken
	// with a cache's lock held, as telling UCX only ever tries that one.
	std::mutex drain_lock_;
	Record *awaiting_pin_ = nullptr;
	mmu::Admission admission_ = mmu::Admission::for_a_stack();
};

} // namespace vext::ucx
