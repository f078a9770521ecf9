// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Memory that the CPU's page tables describe, as far as vext-mmu-notify can watch it.
#pragma once

#include <atomic>
#include <functional>

#include "source.hpp"

namespace vext::cache {

class HostSource final : public Source {
public:
	HostSource() = default;
	HostSource(const HostSource &) = delete;
	~HostSource();

	// 0, or an errno value with a reason for ibv_ext_last_error().
	int open(bool ordered_unmaps, bool admission);

	vext_monitor monitor() const { return static_cast<vext_monitor>(channel_->monitor); }
	const char *monitor_name() const { return notify_->monitor_name(monitor()); }

	// How long one change holds up its thread, and how many have since the last call.
	std::chrono::nanoseconds delay() const
	{
		return std::chrono::nanoseconds(channel_->delay_ns);
	}
	uint64_t take_delays()
	{
		return channel_->delays - std::exchange(delays_taken_, channel_->delays);
	}

	// Readable when there are changes to read. It becomes -1 if the program closes it.
	int fd() const { return __atomic_load_n(&channel_->fd, __ATOMIC_RELAXED); }

	// Waits, for a bounded time, until every change that has taken effect shows in
	// has_changes(). Under userfaultfd this is the gate, which answers for all watches at once.
	void settle() { notify_->settle(channel_); }
	// The same for a hit on these bytes, and it also finds the changes that raise no event.
	// With `more`, it may answer for more bytes, and says which.
	[[gnu::always_inline]] Validity probe(Range bytes, uint64_t nanoseconds, iovec *more) const
	{
		return static_cast<Validity>(notify_->confirm(channel_, bytes.addr(),
							      bytes.length(), nanoseconds, more));
	}
	// Whether those two have nothing to do, as no address has been mapped lately. Ask
	// before has_changes(). The second load pairs with the release in the monitor's settle().
	bool is_settled() const
	{
		return __atomic_load_n(mapping_calls_, __ATOMIC_ACQUIRE) ==
		       __atomic_load_n(settled_at_, __ATOMIC_ACQUIRE);
	}
	bool has_admission() const { return admission_; }

	// Whether there may be changes that read_changes() has not passed on. It needs no lock.
	bool has_changes() const
	{
		// The first load pairs with the release by whoever reports changes. The second
		// pairs with the release in read_changes(), so that whoever finds no changes also
		// sees what was done about the earlier ones.
		return __atomic_load_n(generation_, __ATOMIC_ACQUIRE) !=
		       applied_.load(std::memory_order_acquire);
	}

	Watched watch(Range pages, void *cookie, const vext_mmu_pinner &pinner) override;
	void unwatch(void *watch) override;

	// Passes on the changes that have been reported so far. It is called under the store's
	// lock, and does not allocate.
	using Apply = std::function<void(void *cookie, vext_mr_invalidation_reason)>;
	void read_changes(const Apply &apply);

private:
	const uint64_t *generation_ = nullptr;
	std::atomic<uint64_t> applied_{0};
	const uint64_t *mapping_calls_ = nullptr, *settled_at_ = nullptr;
	const vext_mmu_notify_ops *notify_ = nullptr;
	vext_mmu_channel *channel_ = nullptr;
	uint64_t delays_taken_ = 0;
	bool admission_ = false;
};

} // namespace vext::cache
