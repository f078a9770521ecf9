// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A registration, in two halves: what a hit reads, and what only the slow paths need.
#pragma once

#include <bit>

#include <boost/intrusive/list.hpp>

#include <infiniband/vext_mr_cache.h>

#include "limits.hpp"
#include "util/growing_array.hpp"
#include "util/interval_tree.hpp"

namespace vext::cache {

// One cache line, which nobody writes while the entry is cached.
struct alignas(64) Handle {
	// Zero, so that memory that has not been used yet is closed too.
	static constexpr uint32_t closed = 0;
	static constexpr uint32_t key_for(uint32_t access) { return ~access; }

	void open()
	{
		// Pairs with the acquire in Holder::enter(), which then reads the rest.
		key.store(key_for(mr.access), std::memory_order_release);
	}
	void close() { key.store(closed, std::memory_order_relaxed); }
	bool is_open() const { return key.load(std::memory_order_relaxed) != closed; }

	// The index of a caller's pointer in an array of handles, or something huge if it has none.
	// It reads no memory, so a put need not wait for the handle's cache line to find its count.
	static size_t id_of(const vext_mr *mr, const Handle *first)
	{
		return std::rotr(reinterpret_cast<uintptr_t>(mr) -
					 reinterpret_cast<uintptr_t>(first),
				 std::countr_zero(sizeof(Handle)));
	}

	// First, as callers get its address. Written only while nobody can hold the entry.
	vext_mr mr;
	// Open while threads may take and drop holds without the lock. It then tells the access.
	std::atomic<uint32_t> key;
	uint32_t id;
};

// Guarded by the cache's lock. Its range is the handle's.
struct Entry : IntervalNode {
	enum class State : uint8_t {
		free,
		pending,  // a miss is registering it
		cached,	  // in the index and on the clock
		retiring, // out of the index, but threads may still be counting holds on it
		detached, // held, with every hold counted in holds: the last put releases it
		releasing
	};

	size_t bytes() const { return range().pages().length(); }

	State state = State::free;
	bool doomed = false; // changed or invalidated while pending
	bool budgeted = false;
	bool retired = false; // was cached once
	uint32_t gets_at_last_look = 0;
	uint32_t holds = 0; // those that no thread counts for itself; wraps, like their counts
	Handle *handle = nullptr;
	vext_mmu_watch *watch = nullptr;
	boost::intrusive::list_member_hook<
		boost::intrusive::link_mode<boost::intrusive::auto_unlink>>
		link;
};

using EntryList = boost::intrusive::list<
	Entry, boost::intrusive::member_hook<Entry, decltype(Entry::link), &Entry::link>,
	boost::intrusive::constant_time_size<false>>;

// Entries are reused but never freed before close, so a hit may follow a stale id or pointer to
// one. Needs the cache's lock.
class EntryPool {
public:
	// Uncached handles need entries too, so there is room for many more than may be cached.
	explicit EntryPool(uint64_t max_regions)
		: handles_(2 * std::clamp<uint64_t>(max_regions, 1 << 19, most_regions)),
		  entries_(2 * std::clamp<uint64_t>(max_regions, 1 << 19, most_regions))
	{
	}

	Entry &take()
	{
		if (!free_.empty()) {
			Entry &entry = free_.front();
			free_.pop_front();
			return entry;
		}
		handles_.make_room();
		Entry &entry = entries_.emplace_back();
		entry.handle = &handles_.emplace_back();
		entry.handle->id = size() - 1;
		return entry;
	}

	void give_back(Entry &entry)
	{
		entry.state = Entry::State::free;
		entry.doomed = false;
		entry.holds = 0;
		free_.push_front(entry);
	}

	uint32_t size() const { return static_cast<uint32_t>(entries_.size()); }
	Entry &operator[](size_t id) { return entries_.data()[id]; }

	// Null unless the caller's pointer is one of our handles.
	Entry *find(const vext_mr *mr)
	{
		const size_t id = Handle::id_of(mr, handles());
		return id < size() ? &(*this)[id] : nullptr;
	}

	// The key of any handle below the capacity can be read without the lock.
	const Handle *handles() const { return handles_.data(); }
	size_t capacity() const { return handles_.capacity(); }

private:
	GrowingArray<Handle> handles_;
	GrowingArray<Entry> entries_;
	EntryList free_;
};

} // namespace vext::cache
