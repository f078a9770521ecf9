#include "reports.hpp"

#include "providers/mmu-notify/events.hpp"
#include "util/mutex.hpp"

namespace vext::cache {
namespace {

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

int Reports::open(bool ordered_unmaps, bool avoid_noise)
{
	ops_ = mmu::find_ops();
	const vext_mmu_channel_attr attr{
		sizeof(attr), VEXT_MMU_UNTRACKED_PINS |
				      (ordered_unmaps ? unsigned{VEXT_MMU_ORDERED_UNMAPS} : 0) |
				      (avoid_noise ? unsigned{VEXT_MMU_AVOID_NOISE} : 0)};
	if (!ops_ || !(channel_ = ops_->create_channel(&attr)))
		return errno;
	mapping_calls_ = channel_->mapping_calls;
	settled_at_ = channel_->settled_at;
	generation_ = channel_->generation;
	return 0;
}

Reports::~Reports()
{
	if (channel_)
		ops_->destroy_channel(channel_);
}

void Reports::read(const std::function<void(void *, vext_mr_invalidation_reason)> &apply)
{
	const CallUnderLock under_lock;
	const uint64_t generation =
		mmu::drain_events(*ops_, channel_, [&](const vext_mmu_event &event) {
			apply(reinterpret_cast<void *>(static_cast<uintptr_t>(event.cookie)),
			      invalidation_reason(event.kind));
		});
	// Every hit reads this cache line, so it is not written without need.
	if (applied_.load(std::memory_order_relaxed) != generation)
		applied_.store(generation, std::memory_order_release);
}

} // namespace vext::cache
