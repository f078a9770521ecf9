// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Guesses, without a lock, which regions may serve a request, among ones that overlap freely.
//
// A cached region has a hint in a hash table
//   - for the page that it starts in, as most requests start where an earlier one did;
//   - for its exact bytes, if it has remote rights;
//   - for each of the few granules that it touches, for requests that start inside it. A granule is
//     an aligned block of addresses. They come in several sizes, or levels, and a region uses
//     the level that suits its length.
// A guess may be wrong, so the caller checks the handle. When a hint has not fitted into the table,
// search() says so, and the store then looks in its tree of regions.
#pragma once

#include "hint_table.hpp"
#include "request.hpp"

namespace vext::cache {

class Index {
public:
	// These need no lock.

	bool is_empty() const { return !count_.load(std::memory_order_relaxed); }
	// A guess that needs no hash: the only region, or null. With one region UCX is at its
	// fastest too; see the benchmark's slices of a pool.
	Handle *only() const { return only_.load(std::memory_order_acquire); }

	// The likeliest region, or null.
	[[gnu::always_inline]] Handle *first_guess(const Request &request) const
	{
		const uint64_t hash = first_hash(request);
		const Hint hint = hints_.view().load(hash);
		if (!hint.matches(hash)) [[unlikely]]
			return nullptr;
		return &hint.handle();
	}

	// The same for a request that starts inside one. It tries every level, as stopping at the
	// right one would be a branch that no CPU can predict: see the benchmark's mixed sizes.
	[[gnu::always_inline]] Handle *second_guess(const Request &request) const
	{
		const HintView view = hints_.view();
		Handle *best = nullptr;
		each_level(request, [&](uint64_t hash) {
			const Hint hint = view.load(hash);
			if (__builtin_expect_with_probability(hint.matches(hash), true, 0.5))
				best = &hint.handle();
			return false;
		});
		return best;
	}

	// Offers take() the handle of every region that may fit, until it accepts one. False
	// if it took none, and some may not have been offered.
	template <typename Take> bool search(const Request &request, Take &&take) const
	{
		const HintView view = hints_.view();
		bool complete = true;
		const auto take_hinted = [&](uint64_t hash) {
			for (size_t number = 0; number < HintView::line; number++)
				if (const Hint hint = view.load(hash, number);
				    hint.matches(hash) && take(hint.handle()))
					return true;
			complete &= !view.dropped(hash).load(std::memory_order_relaxed);
			return false;
		};
		return take_hinted(first_hash(request)) || each_level(request, take_hinted) ||
		       complete;
	}

	// These need the store's lock.

	// each_handle visits every one of the index, this one included, in case the hints need more
	// room.
	template <typename Each> void insert(Handle &handle, Each &&each_handle)
	{
		only_ = count_++ ? nullptr : &handle;
		count_level(handle.mr, 1);
		add_hints(handle);
		if (!hints_.crowded() || !hints_.begin_larger())
			return;
		each_handle([this](const Handle &each) { add_hints(each); });
		hints_.publish();
	}
	void erase(const Handle &handle);

private:
	// A multiplier that spreads addresses evenly at every power-of-two stride from 4 KiB to 8
	// GiB: no term of the continued fractions is above 17. The golden ratio's reach 970.
	static constexpr uint64_t spread = 0xe21c3963c7e93b67;

	// A level is the one bit that is half its granule, 4 KiB * 8^n. It has the lengths above
	// that, up to 8 times that, so a region touches at most five granules.
	static uint64_t level_of(uint64_t length)
	{
		constexpr uint64_t all_levels = 0x9249249249249000;
		return uint64_t{7} << (std::bit_width((length - 1) | 4096) - 3) & all_levels;
	}

	// All but the range that a region is filed under. No right has a bit from 5 to 19.
	static uint32_t kind_of(uint32_t access, uint32_t pd)
	{
		return widest_access(access) ^ pd << 5;
	}

	uint64_t start_hash(uintptr_t addr, uint64_t kind) const
	{
		return ((addr & page_mask_) ^ kind) * spread;
	}

	static uint64_t exact_hash(uintptr_t addr, uint64_t length, uint64_t kind)
	{
		constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
		return addr * spread + (length ^ kind << 40) * golden_ratio;
	}

	// mask is the granule's size less one. Adding it tells apart levels whose granules end
	// together.
	static uint64_t granule_hash(uint64_t addr, uint64_t mask, uint64_t kind)
	{
		return (((addr ^ (kind << 40)) | mask) + mask) * spread;
	}

	uint64_t first_hash(const Request &request) const
	{
		const uint32_t kind = kind_of(request.access, request.pd);
		return request.exact() ? exact_hash(request.addr, request.length, kind)
				       : start_hash(request.addr, kind);
	}

	// Visits the hash of the request's granule at each level, until visit returns true.
	template <typename Visit>
	[[gnu::always_inline]] bool each_level(const Request &request, Visit &&visit) const
	{
		const uint32_t kind = kind_of(request.access, request.pd);
		uint64_t levels = request.exact() ? 0 : levels_.load(std::memory_order_relaxed);
		// A region is no shorter than a request that it covers. Pools have too few levels
		// for that to pay.
		if (request.space != KeySpace::pools)
			levels &= -level_of(request.length);
		for (; levels; levels &= levels - 1)
			if (visit(granule_hash(request.addr, levels ^ (levels - 1), kind)))
				return true;
		return false;
	}

	template <typename Visit> void each_hash(Range range, uint32_t kind, Visit &&visit) const;
	template <typename Visit> void each_hash(const Handle &handle, Visit &&visit) const;
	void add_hints(const Handle &handle);
	void count_level(const vext_mr &mr, int change);

	const uintptr_t page_mask_ = -page_size();
	std::atomic<uint64_t> levels_{0}; // those that are in use
	std::atomic<uint64_t> count_{0};
	std::atomic<Handle *> only_{nullptr};
	HintTable hints_;
	std::array<int64_t, 64> at_level_{}; // regions, by the level's bit
};

} // namespace vext::cache
