// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "watcher.hpp"

#include <array>

#include "adapters/common/reasons.hpp"
#include "providers/mmu-notify/events.hpp"
#include "settings/settings.hpp"
#include "util/mutex.hpp"

namespace vext::ucx {

Result<std::shared_ptr<Watcher>> Watcher::create(adapter::Report &report)
{
	const vext_mmu_notify_ops *ops = mmu::find_ops();
	const vext_mmu_channel_attr attr{sizeof(attr), settings::ucx_ordered_unmaps.is_on()
							       ? unsigned{VEXT_MMU_ORDERED_UNMAPS}
							       : 0};
	vext_mmu_channel *channel = ops ? ops->create_channel(&attr) : nullptr;
	if (!channel)
		return last_error();
	auto watcher = std::make_shared<Watcher>(*ops, channel, report);
	if (channel->monitor != VEXT_MONITOR_NONE)
		return watcher;
	ibv_ext_set_error("%s", adapter::no_monitor);
	return Error{EOPNOTSUPP};
}

Watcher::Record::~Record()
{
	if (kept_from_children)
		verbs().dofork_range(range.addr(), range.length());
}

uint64_t Watcher::drain()
{
	// The caller then finds that UCX has not been told of everything, and registers afresh.
	if (interrupted_a_lock())
		return told_;
	const NoCancel no_cancel;
	const DeferSignals defer_signals;
	const std::lock_guard guard(drain_lock_);
	const uint64_t generation =
		mmu::drain_events(ops_, channel_, [this](const vext_mmu_event &event) {
			Record &record =
				*reinterpret_cast<Record *>(static_cast<uintptr_t>(event.cookie));
			report_.count(adapter::Stack::ucx, adapter::invalidated);
			// By address, so that it also reaches a region that this one has been
			// merged into.
			record.library->invalidate(record.range);
		});
	admission_.note_delays(channel_->delays, channel_->delay_ns);
	told_.store(generation, std::memory_order_release);
	return generation;
}

Watcher::Record *Watcher::watch(const Library &library, Range range,
				vext_mmu_refusal &refusal) noexcept
{
	const auto start = mmu::Admission::Clock::now();
	refusal = VEXT_MMU_REFUSED_NOISY;
	if (const std::lock_guard guard(drain_lock_); !admission_.admits(range.length(), start))
		return nullptr;
	refusal = VEXT_MMU_REFUSED_RESOURCES;
	std::unique_ptr<Record> record(new (std::nothrow) Record);
	if (!record)
		return nullptr;
	record->range = range;
	record->library = &library;
	// UCX turns fork tracking on, so its pin will split the mapping. The module would report
	// that as a change, each time anew. So we have libibverbs split it before the watch begins.
	record->kept_from_children = channel_->monitor == VEXT_MONITOR_UMMUNOTIFY &&
				     fork_tracking_.is_on() &&
				     !verbs().dontfork_range(range.addr(), range.length());
	record->watch = ops_.watch(channel_, range.addr(), range.length(),
				   reinterpret_cast<uintptr_t>(record.get()), &refusal);
	record->watching = mmu::Admission::Clock::now() - start;
	return record->watch ? record.release() : nullptr;
}

void Watcher::seal(Record &record, bool pinned)
{
	std::array<Range, 2> for_children;
	{
		const std::lock_guard guard(drain_lock_);
		const std::array done{std::exchange(awaiting_pin_, pinned ? nullptr : &record),
				      pinned ? &record : nullptr};
		for (size_t i = 0; i < done.size(); i++) {
			if (done[i])
				ops_.seal(channel_, done[i]->watch);
			if (done[i] && std::exchange(done[i]->kept_from_children, false))
				for_children[i] = done[i]->range;
		}
	}
	// libibverbs counts, so this changes only pages that UCX has not pinned after all.
	for (const Range range : for_children)
		if (!range.empty())
			verbs().dofork_range(range.addr(), range.length());
}

void Watcher::unwatch(Record &record)
{
	// The handler is ending the process.
	if (interrupted_a_lock())
		return;
	const DeferSignals defer_signals;
	const std::unique_ptr<Record> freed_after_unlock(&record);
	// Unwatching drops an unread event, which may concern a region that this one was merged
	// into.
	catch_up();
	const std::lock_guard guard(drain_lock_);
	if (awaiting_pin_ == &record)
		awaiting_pin_ = nullptr;
	ops_.unwatch(channel_, record.watch);
	admission_.settle(record.range.length(), static_cast<uint64_t>(record.hits),
			  record.watching);
}

} // namespace vext::ucx
