// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One client's view of the process's monitor.
#pragma once

#include <atomic>
#include <unordered_map>

#include "hub.hpp"
#include "util/fork_tracking.hpp"
#include "util/slab.hpp"

namespace vext::mmu {

class Channel : public vext_mmu_channel {
public:
	static Result<std::unique_ptr<Channel>> create(uint32_t attr_flags);
	Channel(Subscription subscription, Doorbell bell, uint32_t attr_flags);
	~Channel();

	bool inherited() const { return monitor_.inherited(); }

	// The pinner may be null. Sets refusal only when the monitor refuses.
	Result<Watch *> watch(Range range, uint64_t cookie, const vext_mmu_pinner *pinner,
			      void **pin, vext_mmu_refusal &refusal);
	int seal(Watch *watch);
	int unwatch(Watch *watch);

	Result<ibv_mr *> reg_mr(ibv_pd *pd, Range range, unsigned access, uint64_t cookie,
				vext_mmu_refusal &refusal);
	int dereg_mr(ibv_mr *mr);
	bool has_registrations();

	size_t read_events(std::byte *events, size_t event_size, size_t room, uint64_t *seen);
	int check();
	int settle(uint64_t nanoseconds) noexcept
	{
		return flags & VEXT_MMU_CHANNEL_NEEDS_SETTLE ? monitor_->settle(nanoseconds) : 0;
	}
	int confirm(Range bytes, uint64_t nanoseconds, iovec *more) noexcept
	{
		if (more)
			*more = {};
		return flags & VEXT_MMU_CHANNEL_NEEDS_SETTLE
			       ? monitor_->confirm(bytes, nanoseconds, more)
			       : 0;
	}

	Result<Range> find_mapping(uintptr_t address, bool &had_discard)
	{
		return monitor_->find_mapping(address, had_discard);
	}

private:
	struct EndWatch {
		Channel *channel;
		void operator()(Watch *watch) const { channel->unwatch(watch); }
	};
	using OwnedWatch = std::unique_ptr<Watch, EndWatch>;

	int join_monitor();
	int open_poll_fd();
	bool found_loss();
	size_t take_events(std::byte *events, size_t event_size, size_t room, uint64_t &now);
	void forget(Watch &watch);
	OwnedWatch start_watch(Range range, uint64_t cookie, vext_mmu_refusal &refusal);
	bool advance(Watch &watch, Watch::State next);

	Subscription monitor_;
	Mailbox mailbox_;
	KeptFd epoll_;
	bool has_epoll_ = false;
	std::atomic<uint64_t> last_read_at_{0}; // the generation at the last read_events
	std::atomic<uint64_t> quiet_at_{0};	// a generation at which the mailbox was empty

	ForkTracker fork_tracking_;
	bool minds_forks_;

	// Not from the program's allocator, whose lock a thread that waits for ours may hold.
	Mutex watches_lock_; // never taken with the monitor's lock
	Arena<Watch> watches_;

	std::mutex registrations_lock_; // never taken with the monitor's lock
	std::unordered_map<ibv_mr *, Watch *> registrations_;
};

const char *refusal_name(vext_mmu_refusal refusal);
const char *refusal_sentence(vext_mmu_refusal refusal);

} // namespace vext::mmu
