// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A hash table of guesses: it maps a hash to a few ids, which the reader must check. It may give a
// wrong one, or drop one and say so. In return a reader needs no lock, retry or probe sequence.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <vector>

#include "util/mapping.hpp"

namespace vext::cache {

struct alignas(32) HintBucket {
	// Six bytes, one for each slot: 0 if free, else a tag with its top bit set. Above them, the
	// number of hints that did not fit, which sticks at its highest value. Those are in the
	// other bucket of the cache line, or dropped.
	std::atomic<uint64_t> tags;
	std::array<std::atomic<uint32_t>, 6> ids;

	static constexpr uint64_t ones = 0x010101010101, tops = ones << 7;
	static constexpr uint64_t one_dropped = uint64_t{1} << 48;
};

// The ids that share a hash's bucket and tag.
struct Candidates {
	const HintBucket *bucket = nullptr;
	uint64_t matches = 0; // the top bit of each one's byte

	explicit operator bool() const { return matches; }
	void next() { matches &= matches - 1; }
	size_t slot() const { return static_cast<unsigned>(std::countr_zero(matches)) / 8; }
	uint32_t operator*() const { return bucket->ids[slot()].load(std::memory_order_relaxed); }

	bool may_lack_some() const
	{
		return bucket->tags.load(std::memory_order_relaxed) >= HintBucket::one_dropped;
	}
};

// One generation of the table, in a word: the buckets' address and, below it, the shift that suits
// their number. So one load gets both.
class HintView {
public:
	HintView() = default;
	HintView(void *buckets, size_t count)
		: word_(reinterpret_cast<uintptr_t>(buckets) |
			(64 - tag_bits - static_cast<unsigned>(std::countr_zero(count))))
	{
	}

	HintBucket &bucket(uint64_t hash) const
	{
		return reinterpret_cast<HintBucket *>(word_ &
						      ~uintptr_t{63})[top(hash) >> tag_bits];
	}

	uint64_t tag(uint64_t hash) const { return (top(hash) & 0xff) | 0x80; }

	Candidates find(uint64_t hash) const { return find(bucket(hash), hash); }

	HintBucket &spill_bucket(uint64_t hash) const
	{
		return *reinterpret_cast<HintBucket *>(reinterpret_cast<uintptr_t>(&bucket(hash)) ^
						       sizeof(HintBucket));
	}

	Candidates find(const HintBucket &in, uint64_t hash) const
	{
		// Pairs with the release in HintTable::put(): a tag's slot has been filled.
		const uint64_t difference =
			in.tags.load(std::memory_order_acquire) ^ (tag(hash) * HintBucket::ones);
		// Finds the zero bytes, and now and then a used neighbour of one.
		return {&in, (difference - HintBucket::ones) & ~difference & HintBucket::tops};
	}

private:
	static constexpr unsigned tag_bits = 7;

	uint64_t top(uint64_t hash) const { return hash >> (word_ & 63); }

	uintptr_t word_ = 0;
};

// Owns the table and changes it. Needs the cache's lock.
class HintTable {
public:
	// Readers acquire their view from published.
	explicit HintTable(std::atomic<HintView> &published);

	void add(uint64_t hash, uint32_t id);
	void remove(uint64_t hash, uint32_t id);

	// A small table is best sparse, for few false matches, and a large one dense, for few cache
	// lines.
	bool crowded() const { return 4 * wanted_ > (buckets_ < 4096 ? 2 : 13) * buckets_; }

	// Starts a larger, empty table, to be filled and then published. False if out of memory.
	bool begin_larger() noexcept;
	void publish();

private:
	void begin(size_t buckets);
	bool put(HintBucket &bucket, uint64_t hash, uint32_t id);
	bool take(HintBucket &bucket, uint64_t hash, uint32_t id);

	std::atomic<HintView> &published_;
	// Readers may be in any of these, so the old ones stay mapped, but empty.
	std::vector<Mapping> tables_;
	HintView view_;
	size_t buckets_ = 0;
	size_t wanted_ = 0; // hints added and not removed, dropped ones too
};

} // namespace vext::cache
