// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Counts who holds which entry, without a write that two threads share.
//
// Each thread counts its own gets and puts of each entry. To learn the true total, close the
// handle's key, call quiesce(), and then fold() the counts into the entry. A thread announces the
// handle before it reads the key; quiesce() makes every thread's announcement visible with
// membarrier(2), so the threads need no fence of their own.
#pragma once

#include <memory>

#include "entry.hpp"
#include "request.hpp"
#include "thread_slot.hpp"

namespace vext::cache {

// Written by its own thread, but for the counts of closed handles. Padded against false sharing.
class alignas(128) Holder {
public:
	// Takes a hold if the handle is open and serves the request.
	bool try_hold(const Handle &handle, const Request &request)
	{
		const bool held = request.allows(enter(handle)) && request.fits(handle.mr) &&
				  handle.id < capacity_;
		if (held) [[likely]] {
			bump(counts_[handle.id].gets);
			bump(hits_);
		}
		leave();
		return held;
	}

	// Drops a hold if the handle is open and this thread has counted one.
	bool try_drop(const Handle &handle)
	{
		const bool dropped = enter(handle) != Handle::closed && handle.id < capacity_ &&
				     counts_[handle.id].held();
		if (dropped) [[likely]]
			bump(counts_[handle.id].puts);
		leave();
		return dropped;
	}

private:
	friend class Holders;

	struct Count {
		std::atomic<uint32_t> gets{0}, puts{0};
		uint32_t held() const
		{
			return gets.load(std::memory_order_relaxed) -
			       puts.load(std::memory_order_relaxed);
		}
	};

	struct FreeCounts {
		void operator()(Count *counts) const { operator delete[](counts, alignment); }
	};
	static constexpr std::align_val_t alignment{128};

	template <typename T> static void bump(std::atomic<T> &counter)
	{
		counter.store(counter.load(std::memory_order_relaxed) + 1,
			      std::memory_order_relaxed);
	}

	uint32_t enter(const Handle &handle)
	{
		inside_.store(&handle, std::memory_order_release);
		// Pairs with the membarrier in quiesce(): it sees the store above, or we see
		// closed.
		std::atomic_signal_fence(std::memory_order_seq_cst);
		// Pairs with the release that opens the key, after the handle was filled in.
		return handle.key.load(std::memory_order_acquire);
	}

	// Pairs with the acquire in quiesce(), which then sees our counts.
	void leave() { inside_.store(nullptr, std::memory_order_release); }

	std::atomic<const Handle *> inside_{nullptr};
	std::atomic<uint64_t> hits_{0};
	// By entry id. The owner replaces them, with the cache's lock held.
	std::unique_ptr<Count[], FreeCounts> counts_;
	uint32_t capacity_ = 0;
	Holder *older_ = nullptr;
};

// By thread slot. A thread that finds null here uses the cache's lock instead.
using HolderTable = std::array<std::atomic<Holder *>, max_thread_slots>;

// All the holders of a cache. One outlives its thread, so counts need no handing over.
// Every call needs the cache's lock, except quiesce().
class Holders {
public:
	explicit Holders(HolderTable &table);
	~Holders();
	Holders(const Holders &) = delete;

	// Takes a hold for this thread, where its put will find it if memory allows.
	void hold(Entry &entry) noexcept;

	struct Usage {
		int32_t holds; // exact only if no thread is using the entry just now
		uint32_t gets; // changes when the entry is used
	};
	Usage usage(const Entry &entry) const;

	// Waits until no thread can change its counts of a handle that is closed by now.
	void quiesce();

	// After quiesce(): moves the threads' counts into the entry, and returns its holds.
	int32_t fold(Entry &entry);

	uint64_t hits() const;

private:
	Holder *mine(uint32_t id) noexcept;
	Holder *newest() const { return newest_.load(std::memory_order_acquire); }

	HolderTable &table_;
	std::atomic<Holder *> newest_{nullptr}; // a list that only grows, so quiesce() can walk it
	std::atomic<bool> have_membarrier_;
};

} // namespace vext::cache
