// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A hash table of guesses: it maps a hash to a few handles, which the reader must check. It may
// drop a hint or give a wrong one, and in return a reader needs no lock, retry or probe sequence.
#pragma once

#include <bit>
#include <vector>

#include "entry.hpp"
#include "util/mapping.hpp"

namespace vext::cache {

// The part that readers use.
class Hints {
public:
	// The handles that share a hash's bucket and tag.
	class Candidates {
	public:
		explicit operator bool() const { return matches_; }
		void next() { matches_ &= matches_ - 1; }
		// Never null. Pairs with the release in HintTable::add(), after its construction.
		const Handle &operator*() const
		{
			return *slots_[slot()].load(std::memory_order_acquire);
		}

	private:
		friend Hints;
		friend class HintTable;
		size_t slot() const { return static_cast<size_t>(std::countr_zero(matches_)) / 8; }

		const std::atomic<const Handle *> *slots_;
		uint64_t matches_;
	};

	Candidates find(uint64_t hash) const
	{
		const Place place = locate(hash);
		Candidates found;
		found.slots_ = place.bucket->slots.data();
		// Pairs with the release in HintTable::add(): a tag's slot has been filled.
		found.matches_ =
			match(place.bucket->tags.load(std::memory_order_acquire), place.tag);
		return found;
	}

private:
	friend class HintTable;

	struct alignas(64) Bucket {
		std::atomic<uint64_t>
			tags; // a byte for each slot: 0 if free, else its top bit is set
		std::array<std::atomic<const Handle *>, 7> slots;
	};

	struct Place {
		Bucket *bucket;
		uint64_t tag;
	};

	static constexpr uint64_t ones = 0x0001010101010101, tops = ones << 7;
	static constexpr unsigned tag_bits = 7;

	// The top bit of each used byte that equals the tag, and now and then of its used
	// neighbour.
	static uint64_t match(uint64_t tags, uint64_t tag)
	{
		const uint64_t difference = tags ^ (tag * ones);
		return (difference - ones) & ~difference & tops;
	}

	Place locate(uint64_t hash) const
	{
		// Pairs with the release in HintTable::publish(), after the table was filled.
		return locate(table_.load(std::memory_order_acquire), hash);
	}

	static Place locate(uintptr_t table, uint64_t hash)
	{
		const uint64_t top = hash >> (table & 63);
		return {reinterpret_cast<Bucket *>(table & ~uintptr_t{63}) + (top >> tag_bits),
			(top & 0x7f) | 0x80};
	}

	// The buckets' address and, in its low bits, the shift for their number: one load gets
	// both.
	std::atomic<uintptr_t> table_{0};
};

// The part that changes it. Needs the cache's lock.
class HintTable {
public:
	explicit HintTable(Hints &hints);

	void add(uint64_t hash, const Handle &handle);
	void remove(uint64_t hash, const Handle &handle);

	bool crowded() const { return wanted_ > 3 * buckets_; }

	// Starts a larger, empty table, to be filled and then published. False if out of memory.
	bool begin_larger() noexcept;
	void publish();

private:
	void begin(size_t buckets);

	Hints &hints_;
	// Readers may be in any of these. They double in size, so the old ones are half of the
	// whole.
	std::vector<Mapping> tables_;
	uintptr_t table_ = 0;
	size_t buckets_ = 0;
	size_t wanted_ = 0; // hints added and not removed, dropped ones too
};

} // namespace vext::cache
