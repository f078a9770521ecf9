// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Counts the holds of each region, in the way of the kernel's percpu_ref.
//
// A region has one word in each shard, and a central count; its holds are their sum. A get
// adds to the word of its own shard, and a put takes from any word that has a hold, so no count is
// ever negative. Each is one compare-and-swap, and needs no lock.
//
// A get succeeds only while the word is open. To learn the exact sum, the store closes every word
// and moves its holds to the central count. From then on gets and puts fail here and come to the
// store's lock. So the last put of a retired region is always made under that lock, and a put
// without the lock touches nothing after its swap, when the cache may already be closing.
#pragma once

#include <bit>

#include "chunk.hpp"

namespace vext::cache::holds {

// A word has, from the top: 16 bits of hits, 32 of epoch, open, 14 bits of holds, and used. Zeroed
// memory is closed. Holds that overflow carry into the open bit and clear it, so one test finds
// both. Hits wrap, and are only a hint for admission.
constexpr uint64_t used = 1, one_hold = 2, open = uint64_t{1} << 15, one_epoch = open << 1;
constexpr uint64_t one_hit = one_epoch << 32;
constexpr uint64_t all_holds = open - one_hold, all_epochs = one_hit - one_epoch;

template <typename Visit> void each_word(const Handle &handle, Visit &&visit)
{
	for (uint32_t rest = handle.shards.load(std::memory_order_relaxed); rest; rest &= rest - 1)
		if (visit(Chunk::word_of(handle, std::countr_zero(rest))))
			return;
}

// These need no lock.

// Takes a hold if this shard's word is open and suits() agrees. suits() looks at a handle that it
// does not hold. If that is reused meanwhile, the word's epoch moves and the swap fails, so a hold
// is only ever taken on the region that suits() saw. The swap also fails if another thread on
// this shard got in between, which is rare, and then the get goes on as if it had guessed wrongly.
template <typename Suits>
[[gnu::always_inline]] inline bool try_take(const Handle &handle, Suits &&suits)
{
	Word &word = Chunk::word_of(handle, my_shard);
	// Pairs with the release in take(), which comes after the handle was filled in.
	uint64_t seen = word.load(std::memory_order_acquire);
	const uint64_t next = (seen | used) + one_hold + one_hit;
	// The release pairs with the exchange in close(): our look at the handle comes before its
	// reuse.
	return __builtin_expect(next & open && suits(), true) &&
	       word.compare_exchange_strong(seen, next, std::memory_order_acq_rel,
					    std::memory_order_relaxed);
}

// False if the word has no hold.
[[gnu::always_inline]] inline bool try_drop(Word &word)
{
	// The release pairs with the acquires in close() and seems_held(): the holder has finished
	// with the MR before anyone deregisters it or lends it again.
	for (uint64_t seen = word.load(std::memory_order_relaxed); seen & all_holds;)
		if (word.compare_exchange_weak(seen, seen - one_hold, std::memory_order_release,
					       std::memory_order_relaxed)) [[likely]]
			return true;
	return false;
}

// False if no shard was seen to have a hold.
inline bool try_drop_anywhere(const Handle &handle)
{
	bool dropped = false;
	each_word(handle, [&](Word &word) { return dropped = try_drop(word); });
	return dropped;
}

// Exact only if no thread is using the region just now, or if its words are closed.
inline bool seems_held(const Region &region)
{
	bool held = false;
	each_word(region.handle, [&](const Word &word) {
		return held = word.load(std::memory_order_acquire) & all_holds;
	});
	return held || region.central_holds.load(std::memory_order_relaxed);
}

// These need the store's lock.

// Moves a word's holds to the central count, and returns its new value.
inline uint64_t close(Region &region, Word &word)
{
	const uint64_t closed = (word.load(std::memory_order_relaxed) + one_epoch) & all_epochs;
	const uint64_t last = word.exchange(closed, std::memory_order_acq_rel);
	if (const uint64_t held = last & all_holds)
		region.central_holds += held / one_hold;
	region.count_hits(last / one_hit);
	return closed;
}

// Closes every word, and returns the exact number of holds.
inline uint64_t gather(Region &region)
{
	each_word(region.handle, [&](Word &word) { return close(region, word), false; });
	region.handle.shards.store(0, std::memory_order_relaxed);
	return region.central_holds;
}

// Takes a hold in this shard's word and opens it, so that the next get here needs no lock. The get
// that made a region does not count as a use of it.
inline void take(Region &region, bool is_use)
{
	if (try_take(region.handle, [] { return true; }))
		return;
	Word &word = Chunk::word_of(region.handle, my_shard);
	region.handle.shards.fetch_or(1U << my_shard, std::memory_order_relaxed);
	word.store(close(region, word) | open | one_hold | (is_use ? used | one_hit : 0),
		   std::memory_order_release);
}

// False if there is no hold.
inline bool drop(Region &region)
{
	if (!region.central_holds && !gather(region))
		return false;
	region.central_holds--;
	return true;
}

// About how many gets it has served.
inline uint64_t hits(const Region &region)
{
	uint64_t sum = region.hits;
	each_word(region.handle, [&](const Word &word) {
		return sum += word.load(std::memory_order_relaxed) / one_hit, false;
	});
	return sum;
}

// Whether there has been a get since the last call.
inline bool take_use(Region &region)
{
	bool any = std::exchange(region.used_exclusively, false);
	each_word(region.handle, [&](Word &word) {
		if (word.load(std::memory_order_relaxed) & used)
			any = word.fetch_and(~used, std::memory_order_relaxed);
		return false;
	});
	return any;
}

} // namespace vext::cache::holds
