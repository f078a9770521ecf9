// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a channel needs of the kernel, whichever way the kernel tells us.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "mapping_bounds.hpp"
#include "util/mutex.hpp"
#include "watch.hpp"

namespace vext::mmu {

class Monitor {
public:
	virtual ~Monitor() = default;

	virtual const uint64_t *generation() const = 0;

	// A descriptor that is readable when pull() has work, or -1 if events arrive by themselves.
	virtual int pull_fd() const { return -1; }

	// Called before a mailbox joins the list, and after it has left, without the lock. 0 or an
	// errno value.
	virtual int attach(Mailbox &) { return 0; }
	virtual void detach(Mailbox &) {}

	// Whether a change can take effect before the generation shows it.
	virtual bool needs_settle() const { return false; }

	// Waits until no such change is in flight, for at most so many nanoseconds and never for
	// long. 0 or EBUSY. Without the lock.
	virtual int settle(uint64_t) noexcept { return 0; }
	// The same for some watched bytes, whose watches it fires if they have changed silently.
	// more is as in the table's call.
	virtual int confirm(Range, uint64_t, iovec *) noexcept { return 0; }
	static constexpr uint64_t patiently = UINT64_MAX;

	// For a monitor that needs settling: while the two words are equal, settle() has nothing to
	// do.
	struct MappingCalls {
		const uint64_t *count, *settled_at;
		bool counted; // if not, they are never equal
	};
	virtual MappingCalls mapping_calls() const { return {}; }

	// About how long an event holds up the thread that causes it.
	virtual std::chrono::nanoseconds delay() const { return {}; }

	// Sets the flag if it knows of a discard there. Without the lock.
	virtual Result<Range> find_mapping(uintptr_t address, bool &)
	{
		return mapping_bounds(address);
	}

	// Starts a tentative watch: once this succeeds, no change to its pages goes unreported. A
	// refusal leaves nothing to disarm. Without the lock.
	virtual vext_mmu_refusal arm(Watch &watch) = 0;

	// After VEXT_MMU_REFUSED_GPU_HMM: true if it has found that it need not refuse after all.
	// It may allocate. Without the lock.
	virtual bool reconsider() { return false; }

	// Says that the watch's pages are now pinned, so that events which leave them in place may
	// be withheld. It cannot fail: at worst they are reported. Without the lock.
	virtual void seal(Watch &) {}

	// Without the lock. Once the caller has then had the lock, nothing refers to the watch.
	virtual void disarm(Watch &watch) = 0;

	// Fires the watches that the kernel has reported, and returns the generation up to which it
	// has. Needs the lock.
	virtual uint64_t pull() = 0;

	// A monitor is lost for good when the program closes one of its descriptors, or denies it a
	// system call. It refuses new watches, and whoever notices must abandon() it.
	bool lost() const { return lost_; }

	// Fires every watch, gives up what it holds in the kernel, and says so in the log. It can
	// be called again. Without the lock.
	void abandon() noexcept
	{
		const NoCancel no_cancel;
		const DeferSignals defer_signals;
		lost_ = true;
		stop_watching();
		if (!loss_logged_.exchange(true))
			ibv_ext_log(
				IBV_EXT_LOG_ERROR,
				"the program has closed a descriptor of the monitor, or denied it a "
				"system call, so the caches that are open now stop caching");
	}

	// Whether it can serve another channel. If not, it has been abandoned. Without the lock.
	bool verify()
	{
		if (lost_ || !has_descriptors())
			abandon();
		return !lost_;
	}

	// Guards every watch and mailbox. Under userfaultfd a thread inside munmap, perhaps holding
	// malloc's lock, sleeps until the reader has had this one. So whoever holds it must not
	// allocate, free, unmap, log, deregister or take another lock.
	Mutex lock;

	boost::intrusive::list<
		Mailbox, boost::intrusive::member_hook<
				 Mailbox, boost::intrusive::list_member_hook<>, &Mailbox::link>>
		mailboxes;

protected:
	virtual bool has_descriptors() const { return true; }

	// By the time that this returns, every watch has fired and the generation has moved.
	virtual void stop_watching() {}

	std::atomic<bool> lost_{false};

private:
	std::atomic<bool> loss_logged_{false};
};

} // namespace vext::mmu
