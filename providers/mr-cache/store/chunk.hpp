// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Where a region's parts lie in memory. They are kept apart by who touches them: hits only
// read handles, each CPU writes its own shard's words, and only the slow paths need the rest.
#pragma once

#include "region.hpp"
#include "shard.hpp"

namespace vext::cache {

// Counts one shard's holds of one region. See holds.hpp.
using Word = std::atomic<uint64_t>;

// Starts as zeroed memory. A shard's words fill a page, so one that no CPU uses takes no memory.
// It is aligned to the size of its handles, so that a handle's address gives those of the other
// parts. A hit can then fetch its word without waiting for the handle.
struct alignas(32768) Chunk {
	static constexpr size_t size = 512;

	// Prepares an element for its first use.
	Region &construct(size_t index) { return *new (&regions[index]) Region(handles[index]); }

	static Word &word_of(const Handle &handle, size_t shard)
	{
		return of(handle).words[shard * size + index_of(handle)];
	}

	static Region &region_of(const Handle &handle)
	{
		return of(handle).regions[index_of(handle)];
	}

	std::array<Handle, size> handles;
	std::array<Word, shard_count * size> words;
	std::array<Region, size> regions;

private:
	static Chunk &of(const Handle &handle)
	{
		static_assert(sizeof(handles) == alignof(Chunk));
		return *reinterpret_cast<Chunk *>(reinterpret_cast<uintptr_t>(&handle) &
						  -sizeof(handles));
	}

	static size_t index_of(const Handle &handle)
	{
		return reinterpret_cast<uintptr_t>(&handle) % sizeof(handles) / sizeof(Handle);
	}
};

} // namespace vext::cache
