// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The pools of one cache: the ranges that the caller has promised not to change. Their
// registrations are the store's. Guarded by the store's lock.
#pragma once

#include "source/pd.hpp"
#include "store/store.hpp"

namespace vext::cache {

struct Pool : IntervalNode {
	// The piece that holds this address, if none may be larger than the limit. Their sizes are
	// powers of two, so that the pieces of a lower limit lie inside those of a higher.
	Range piece_at(uintptr_t address, size_t limit) const
	{
		if (range().length() <= limit)
			return range();
		const uintptr_t base = range().pages().start, size = std::bit_floor(limit);
		const uintptr_t start = address - (address - base) % size;
		return {std::max(start, range().start),
			start + std::min(size, range().end - start)};
	}

	uint64_t id = 0; // what the caller names it by; never reused in the process
	uint32_t access = 0;
	size_t max_piece = SIZE_MAX; // what every PD so far has taken
	bool ready = false;	     // add_pool has registered it
	bool has_failed = false;     // to register, for a get
};

// One MR of a pool, for any PD.
struct Piece {
	Plan plan(const Pd &pd) const
	{
		return {{range.start, range.length(), access, VEXT_MR_COVER, pd.index},
			&pd,
			Memory::pool,
			is_own,
			evicts};
	}

	Range range;
	uint32_t access;
	bool is_own; // it has the pool's rights
	bool evicts = true;
};

class Pools {
public:
	size_t count() const { return count_; }

	// Throws std::bad_alloc.
	Result<Pool *> add(Range range, uint32_t access)
	{
		if (tree_.any_overlapping(range))
			return Error{EEXIST};
		Pool &pool = places_.make();
		pool.set_range(range);
		pool.id = ++last_id_;
		pool.access = access;
		tree_.insert(pool);
		count_++;
		return &pool;
	}

	void remove(Pool &pool)
	{
		tree_.erase(pool);
		places_.destroy(pool);
		count_--;
	}

	Pool *find(uint64_t id) const
	{
		return static_cast<Pool *>(
			tree_.find_overlapping(all_addresses, [&](const IntervalNode &each) {
				return static_cast<const Pool &>(each).id == id;
			}));
	}

	// The lowest that has an address from this one on, or null.
	Pool *first_from(uintptr_t address) const
	{
		Pool *lowest = nullptr;
		for (Range below{address, UINTPTR_MAX};
		     auto *found = tree_.any_overlapping(below);) {
			lowest = static_cast<Pool *>(found);
			below.end = found->range().start;
		}
		return lowest;
	}

	// What serves a request, unless it is an ordinary get.
	std::optional<Piece> piece_for(const Request &request) const
	{
		const auto *pool = static_cast<const Pool *>(
			request.suits_pool() ? tree_.any_overlapping(request.range()) : nullptr);
		if (!pool || !pool->ready || !pool->range().contains(request.range()))
			return {};
		const bool remote = request.access & remote_rights;
		const Range piece = pool->piece_at(request.addr, pool->max_piece);
		if (!piece.contains(request.range()) ||
		    !(remote || request.takes_pools_own(pool->access)))
			return {};
		const uint32_t access = remote ? request.access : pool->access;
		return Piece{piece, access, access == pool->access, !pool->has_failed};
	}

	// Later gets still try, but do not each empty the cache for it.
	void note_failure(Range piece)
	{
		if (auto *pool = static_cast<Pool *>(tree_.any_overlapping(piece)))
			pool->has_failed = true;
	}

private:
	IntervalTree tree_;
	Arena<Pool> places_;
	size_t count_ = 0;
	static inline std::atomic<uint64_t> last_id_{0};
};

} // namespace vext::cache
