// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host.hpp"

#include "huge_pages.hpp"
#include "util/events.hpp"
#include "util/explain.hpp"
#include "util/mutex.hpp"

namespace vext::cache {
namespace {

std::optional<vext_mr_bypass_reason> bypass_reason(vext_mmu_refusal refusal)
{
	switch (refusal) {
	case VEXT_MMU_REFUSED_NOTHING:
		return {};
	case VEXT_MMU_REFUSED_NO_MONITOR:
		return VEXT_MR_BYPASS_NO_MONITOR;
	case VEXT_MMU_REFUSED_UNMAPPED:
		return VEXT_MR_BYPASS_UNMAPPED;
	case VEXT_MMU_REFUSED_MEMORY_KIND:
		return VEXT_MR_BYPASS_MEMORY_KIND;
	case VEXT_MMU_REFUSED_DEVICE_MEMORY:
		return VEXT_MR_BYPASS_DEVICE_MEMORY;
	case VEXT_MMU_REFUSED_FOREIGN:
		return VEXT_MR_BYPASS_FOREIGN;
	case VEXT_MMU_REFUSED_UNSTABLE:
		return VEXT_MR_BYPASS_UNSTABLE;
	case VEXT_MMU_REFUSED_FORK_TRACKING:
		return VEXT_MR_BYPASS_FORK_TRACKING;
	case VEXT_MMU_REFUSED_NOISY:
		return VEXT_MR_BYPASS_ADMISSION;
	default:
		return VEXT_MR_BYPASS_RESOURCES;
	}
}

vext_mr_invalidation_reason invalidation_reason(uint32_t event_kind)
{
	switch (event_kind) {
	case VEXT_MMU_EVENT_UNMAPPED:
		return VEXT_MR_INVALIDATED_UNMAPPED;
	case VEXT_MMU_EVENT_MOVED:
		return VEXT_MR_INVALIDATED_MOVED;
	case VEXT_MMU_EVENT_DISCARDED:
		return VEXT_MR_INVALIDATED_DISCARDED;
	default:
		return VEXT_MR_INVALIDATED_CHANGED;
	}
}

} // namespace

int HostSource::open(bool ordered_unmaps, bool admission)
{
	notify_ = static_cast<const vext_mmu_notify_ops *>(
		ibv_get_ext_op(nullptr, VEXT_MMU_NOTIFY_OPS));
	if (!notify_)
		return errno;
	if (!IBV_EXT_HAS_OP(notify_, confirm))
		return explain({EOPNOTSUPP}, VEXT_MMU_NOTIFY_OPS " is too old").code;

	const vext_mmu_channel_attr attr{sizeof(attr),
					 (ordered_unmaps ? unsigned{VEXT_MMU_ORDERED_UNMAPS} : 0) |
						 (admission ? unsigned{VEXT_MMU_AVOID_NOISE} : 0)};
	channel_ = notify_->create_channel(&attr);
	if (!channel_)
		return errno;
	mapping_calls_ = channel_->mapping_calls;
	settled_at_ = channel_->settled_at;
	admission_ = admission;
	generation_ = channel_->generation;
	check_ = channel_->flags & VEXT_MMU_CHANNEL_NEEDS_SETTLE ? Check::probe : Check::nothing;
	return 0;
}

HostSource::~HostSource()
{
	if (channel_)
		notify_->destroy_channel(channel_);
}

Source::Watched HostSource::watch(Range pages, void *cookie, const vext_mmu_pinner &pinner)
{
	// Huge pages come from a small pool. The program may want them again the moment that it has
	// unmapped or discarded them, and we could release them only afterwards.
	if (monitor() != VEXT_MONITOR_NONE && has_huge_pages(pages))
		return {nullptr, nullptr, VEXT_MR_BYPASS_MEMORY_KIND};
	const HoldError unseen;
	void *pin = nullptr;
	vext_mmu_refusal refusal{};
	vext_mmu_watch *watch =
		notify_->watch_pinned(channel_, pages.addr(), pages.length(),
				      reinterpret_cast<uintptr_t>(cookie), &pinner, &pin, &refusal);
	return {watch, pin, bypass_reason(refusal)};
}

void HostSource::unwatch(void *watch)
{
	notify_->unwatch(channel_, static_cast<vext_mmu_watch *>(watch));
}

void HostSource::read_changes(const Apply &apply)
{
	const CallUnderLock under_lock;
	auto generation = drain_events(*notify_, channel_, [&](const vext_mmu_event &event) {
		apply(reinterpret_cast<void *>(static_cast<uintptr_t>(event.cookie)),
		      invalidation_reason(event.kind));
	});
	if (!generation)
		std::abort(); // it fails only on bad arguments, and going on would be stale
	// Every hit reads this cache line, so it is not written without need.
	if (applied_.load(std::memory_order_relaxed) != *generation)
		applied_.store(*generation, std::memory_order_release);
}

} // namespace vext::cache
