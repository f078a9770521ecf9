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
	explicit Holder(const Handle *handles) : handles_(handles) {}

	// Takes a hold if the entry is open and serves the request, and then sets mr.
	[[gnu::always_inline]] bool try_hold(size_t id, const Request &request, const vext_mr *&mr)
	{
		if (id >= capacity_) [[unlikely]]
			return false;
		const Handle &handle = handles_[id];
		Count &count = counts_[id];
		// The key is a complement, so closed is an access that no request has.
		if (!request.allows(~enter(handle)) || !request.fits(handle.mr)) [[unlikely]] {
			leave();
			return false;
		}
		bump(count.gets);
		bump(hits_);
		leave();
		mr = &handle.mr;
		return true;
	}

	// Drops a hold if this is one of our handles, it is open, and this thread has counted one.
	bool try_drop(const vext_mr *mr)
	{
		const size_t id = Handle::id_of(mr, handles_);
		if (id >= capacity_) [[unlikely]]
			return false;
		Count &count = counts_[id];
		if (enter(*reinterpret_cast<const Handle *>(mr)) == Handle::closed || !count.held())
			[[unlikely]] {
			leave();
			return false;
		}
		bump(count.puts);
		leave();
		return true;
	}

	// Whether this is one of our handles, and open.
	bool is_open(const vext_mr *mr) const
	{
		const size_t id = Handle::id_of(mr, handles_);
		return id < capacity_ && handles_[id].is_open();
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
	size_t capacity_ = 0;
	const Handle *const handles_;
	Holder *older_ = nullptr;
};

// By thread slot. A thread that finds null here uses the cache's lock instead.
using HolderTable = std::array<std::atomic<Holder *>, max_thread_slots>;

// All the holders of a cache. One outlives its thread, so counts need no handing over.
// Every call needs the cache's lock, except quiesce().
class Holders {
public:
	Holders(HolderTable &table, const EntryPool &pool);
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
	const EntryPool &pool_;
	std::atomic<Holder *> newest_{nullptr}; // a list that only grows, so quiesce() can walk it
	std::atomic<bool> have_membarrier_;
};

} // namespace vext::cache
