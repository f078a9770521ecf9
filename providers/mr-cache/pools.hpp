// The pools of one cache: the ranges that the caller has promised not to change. Their regions are
// the store's.
#pragma once

#include <bit>
#include <map>

#include "store/request.hpp"

namespace vext::cache {

// One MR of a pool, for any PD.
struct Piece {
	Request request(uint32_t pd) const
	{
		return {range.start, range.length(), access, VEXT_MR_COVER, pd, KeySpace::pools};
	}

	uint64_t pool;
	Range range;
	uint32_t access;
	bool is_own; // it has the pool's rights
	bool evicts = true;
};

struct Pool {
	// The piece that holds this address, if none may be larger than the limit. Their sizes are
	// powers of two, so that the pieces of a lower limit lie inside those of a higher.
	Range piece_at(uintptr_t address, size_t limit) const
	{
		if (range.length() <= limit)
			return range;
		const uintptr_t base = range.pages().start, size = std::bit_floor(limit);
		const uintptr_t start = base + ((address - base) & ~(size - 1));
		return {std::max(start, range.start), start + std::min(size, range.end - start)};
	}

	size_t count_pieces(size_t limit) const
	{
		const size_t last = range.end - 1 - range.pages().start;
		return range.length() <= limit ? 1 : (last >> (std::bit_width(limit) - 1)) + 1;
	}
	Piece piece(size_t number, size_t limit) const
	{
		const uintptr_t start = range.pages().start + number * std::bit_floor(limit);
		return {id, piece_at(std::max(start, range.start), limit), access, true};
	}

	// What serves a request that overlaps it, unless that is an ordinary get.
	std::optional<Piece> piece_for(const Request &request) const
	{
		const Range piece = piece_at(std::max(request.addr, range.start), max_piece);
		const uint32_t rights = request.is_remote() ? request.access : access;
		if (!ready || !piece.contains(request.range()) ||
		    request.for_pool().access & ~rights)
			return {};
		return Piece{id, piece, rights, rights == access, !has_failed};
	}

	uint64_t id = 0; // what the caller names it by; never reused in the process
	Range range;
	uint32_t access = 0;
	size_t max_piece = SIZE_MAX; // what every PD so far has taken
	bool ready = false;	     // add_pool has registered it
	// To register, for a get. Later gets still try, but do not each empty the cache for it.
	bool has_failed = false;
};

// Guarded by the store's lock.
struct Pools {
	Pool *find(uint64_t id)
	{
		const auto found = by_id.find(id);
		return found == by_id.end() ? nullptr : &found->second;
	}

	// Any that overlaps the range, or null.
	Pool *at(Range range) const
	{
		const auto next = by_end.upper_bound(range.start);
		return next != by_end.end() && next->second->range.overlaps(range) ? next->second
										   : nullptr;
	}

	std::map<uint64_t, Pool> by_id;
	std::map<uintptr_t, Pool *> by_end;
};

} // namespace vext::cache
