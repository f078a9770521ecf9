// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A registration, in two halves: what a hit reads, and what only the slow paths need.
#pragma once

#include <memory>
#include <vector>

#include <boost/intrusive/list.hpp>

#include <infiniband/vext_mr_cache.h>

#include "util/interval_tree.hpp"

namespace vext::cache {

// One cache line, which nobody writes while the entry is cached.
struct alignas(64) Handle {
	static constexpr uint32_t closed = UINT32_MAX; // no request has this access

	// First, as callers get its address. Written only while nobody can hold the entry.
	vext_mr mr{};
	// The entry's access while threads may take and drop holds without the lock, else closed.
	std::atomic<uint32_t> key{closed};
	// These two never change.
	uint32_t id = 0;
	const vext_mr_cache *owner = nullptr;

	// Null unless the caller's pointer is a handle of this cache.
	static const Handle *of(const vext_mr_cache *cache, const vext_mr *mr)
	{
		if (!mr || reinterpret_cast<uintptr_t>(mr) % alignof(Handle))
			return nullptr;
		const auto *handle = reinterpret_cast<const Handle *>(mr);
		return handle->owner == cache ? handle : nullptr;
	}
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

// Entries are reused but never freed before close, so a hit may follow a stale pointer to one.
// Needs the cache's lock.
class EntryPool {
public:
	explicit EntryPool(const vext_mr_cache *owner) : owner_(owner) {}

	Entry &take()
	{
		if (free_.empty())
			grow();
		Entry &entry = free_.front();
		free_.pop_front();
		return entry;
	}

	void give_back(Entry &entry)
	{
		entry.state = Entry::State::free;
		entry.doomed = false;
		entry.holds = 0;
		free_.push_front(entry);
	}

	uint32_t size() const { return static_cast<uint32_t>(chunks_.size()) * per_chunk; }
	Entry &operator[](uint32_t id) { return chunks_[id / per_chunk]->entries[id % per_chunk]; }

private:
	static constexpr uint32_t per_chunk = 256;

	struct Chunk {
		std::array<Handle, per_chunk> handles;
		std::array<Entry, per_chunk> entries;
	};

	void grow()
	{
		const uint32_t first = size();
		if (first > INT32_MAX)
			throw std::bad_alloc();
		Chunk &chunk = *chunks_.emplace_back(std::make_unique<Chunk>());
		for (uint32_t i = 0; i < per_chunk; i++) {
			chunk.handles[i].id = first + i;
			chunk.handles[i].owner = owner_;
			chunk.entries[i].handle = &chunk.handles[i];
			free_.push_back(chunk.entries[i]);
		}
	}

	const vext_mr_cache *owner_;
	std::vector<std::unique_ptr<Chunk>> chunks_;
	EntryList free_;
};

} // namespace vext::cache
