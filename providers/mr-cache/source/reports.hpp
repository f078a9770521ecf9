// The changes that vext-mmu-notify reports to one cache.
#pragma once

#include <atomic>
#include <functional>

#include "source.hpp"

namespace vext::cache {

class Reports {
public:
	Reports() = default;
	Reports(const Reports &) = delete;
	~Reports();

	// 0, or an errno value with a reason for ibv_ext_last_error().
	int open(bool ordered_unmaps, bool avoid_noise);

	const vext_mmu_notify_ops &ops() const { return *ops_; }
	vext_mmu_channel *channel() const { return channel_; }
	vext_monitor monitor() const { return static_cast<vext_monitor>(channel_->monitor); }

	// Readable when there are changes to read. It becomes -1 if the program closes it.
	int fd() const { return __atomic_load_n(&channel_->fd, __ATOMIC_RELAXED); }

	// Waits, for a bounded time, until every change that has taken effect shows in any().
	void settle() { ops_->settle(channel_); }
	// The same for a hit on these bytes, and it also finds the changes that raise no event.
	// With `more`, it may answer for more bytes, and says which.
	[[gnu::always_inline]] bool probe(Range bytes, uint64_t nanoseconds, iovec *more) const
	{
		return !ops_->confirm(channel_, bytes.addr(), bytes.length(), nanoseconds, more);
	}
	// Whether those two have nothing to do, as no address has been mapped lately. Ask before
	// any(). The second load pairs with the release in the monitor's settle().
	bool is_settled() const
	{
		return __atomic_load_n(mapping_calls_, __ATOMIC_ACQUIRE) ==
		       __atomic_load_n(settled_at_, __ATOMIC_ACQUIRE);
	}

	// Whether there may be changes that read() has not passed on. It needs no lock.
	bool any() const
	{
		// The first load pairs with the release by whoever reports changes. The second
		// pairs with the release in read(), so that whoever finds no changes also sees what
		// was done about the earlier ones.
		return __atomic_load_n(generation_, __ATOMIC_ACQUIRE) !=
		       applied_.load(std::memory_order_acquire);
	}

	// The rest needs the store's lock, and does not allocate.

	void read(const std::function<void(void *cookie, vext_mr_invalidation_reason)> &apply);

private:
	const uint64_t *generation_ = nullptr;
	std::atomic<uint64_t> applied_{0};
	const uint64_t *mapping_calls_ = nullptr, *settled_at_ = nullptr;
	const vext_mmu_notify_ops *ops_ = nullptr;
	vext_mmu_channel *channel_ = nullptr;
};

} // namespace vext::cache
