// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The descriptors that a child of fork closes. They are of no use to it, and would give it power
// over its parent's memory, or keep its parent's device memory allocated.
//
// A child can find any lock held, so there is none. Each of our libraries has its own table.
#pragma once

#include <pthread.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>

#include "util/file_identity.hpp"
#include "util/mapping.hpp"

namespace vext {

class CloseInChild {
public:
	struct Entry {
		std::atomic<bool> taken, ready;
		int number;
		FileIdentity identity;
	};

	// Null if there is no memory. It does not call the allocator.
	static Entry *add(int number, const FileIdentity &identity)
	{
		if (hook_error_)
			return nullptr;
		for (Block *block = &first_; block; block = next_of(*block))
			for (Entry &entry : block->entries)
				if (!entry.taken && !entry.taken.exchange(true)) {
					entry.number = number;
					entry.identity = identity;
					entry.ready = true;
					return &entry;
				}
		return nullptr;
	}

	static void remove(Entry &entry)
	{
		entry.ready = false;
		entry.taken = false;
	}

private:
	// It starts as zeroes, and is never unmapped.
	struct Block {
		std::array<Entry, 127> entries;
		std::atomic<Block *> next;
	};

	static Block *next_of(Block &block)
	{
		if (!block.next)
			if (auto page = Mapping::create(sizeof(Block)))
				if (Block *none = nullptr; block.next.compare_exchange_strong(
					    none, static_cast<Block *>(page->addr())))
					page->release();
		return block.next;
	}

	// By now a number may name a file of the program's.
	static void in_child()
	{
		const KeepErrno keep_errno;
		for (Block *block = &first_; block; block = block->next)
			for (Entry &entry : block->entries)
				if (entry.ready.exchange(false) &&
				    FileIdentity::of(entry.number) == entry.identity)
					syscall(SYS_close, entry.number);
	}

	static Block first_;
	// At load time, as this may allocate.
	static inline const int hook_error_ = pthread_atfork(nullptr, nullptr, in_child);
};

inline constinit CloseInChild::Block CloseInChild::first_{};

} // namespace vext
