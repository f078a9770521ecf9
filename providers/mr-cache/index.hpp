// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Finds an entry that can serve a request, among entries that overlap freely.
//
// An entry has a hint
//   - for the page that it starts in, as most requests start where an earlier one did;
//   - for its exact bytes, if it has remote rights;
//   - for each of the few granules that it touches, at the size of granule that suits its length,
//     for requests that start inside it.
// It is also in the interval set for its access, which serves invalidate and the requests whose
// hints were dropped. All of this can be read without the lock, by a reader that checks what it
// finds.
#pragma once

#include "entry.hpp"
#include "hint_table.hpp"
#include "request.hpp"
#include "util/interval_set.hpp"

namespace vext::cache {

// The part that readers use.
class Lookup {
public:
	// Where the likeliest entry is.
	Candidates first_guess(const Request &request) const
	{
		return hints().find(first_hash(request));
	}

	// The same for a request that starts inside an entry. It tries every level, as stopping at
	// the right one would be a branch that no CPU can predict.
	[[gnu::always_inline]] Candidates second_guess(const Request &request) const
	{
		const HintView view = hints();
		Candidates best;
		each_level(request, [&](uint64_t hash) {
			const Candidates found = view.find(hash);
			if (__builtin_expect_with_probability(found.matches != 0, true, 0.5))
				best = found;
			return false;
		});
		return best;
	}

	// Offers take() the id of every entry that may fit, until it accepts one.
	template <typename Take> bool search(const Request &request, Take &&take) const
	{
		const HintView view = hints();
		bool dropped = false;
		const auto take_any = [&](Candidates found) {
			while (found && !take(*found))
				found.next();
			return bool(found);
		};
		const auto take_hinted = [&](uint64_t hash) {
			const Candidates found = view.find(hash);
			dropped |= found.may_lack_some();
			return take_any(found) ||
			       (found.may_lack_some() &&
				take_any(view.find(view.spill_bucket(hash), hash)));
		};
		const auto take_from_set = [&](uint32_t access) {
			const IntervalSet &set = sets_[kind_of(access)];
			const auto *entry = static_cast<const Entry *>(
				request.exact() ? set.find_equal(request.range())
						: set.find_containing(request.range()));
			return entry && take(entry->handle->id);
		};
		if (take_hinted(first_hash(request)) || each_level(request, take_hinted))
			return true;
		const uint32_t widest = widest_access(request.access);
		return dropped && (take_from_set(widest) ||
				   (widest != request.access && take_from_set(request.access)));
	}

private:
	friend class Index;

	static constexpr size_t access_kinds = 64;

	// A multiplier that spreads addresses evenly at every power-of-two stride from 4 KiB to 8
	// GiB: no term of the continued fractions is above 17. The golden ratio's reach 970.
	static constexpr uint64_t spread = 0xe21c3963c7e93b67;

	static size_t kind_of(uint32_t access)
	{
		return (access & 31) | (access & IBV_ACCESS_RELAXED_ORDERING ? 32 : 0);
	}

	// A level is the one bit that is half its granule, 4 KiB * 8^n. It has the lengths above
	// that, up to 8 times that, so an entry touches at most five granules.
	static uint64_t level_of(uint64_t length)
	{
		constexpr uint64_t all_levels = 0x9249249249249000;
		return uint64_t{7} << (std::bit_width((length - 1) | 4096) - 3) & all_levels;
	}

	uint64_t start_hash(uintptr_t addr, uint64_t access) const
	{
		return ((addr & page_mask_) ^ access) * spread;
	}

	static uint64_t exact_hash(uintptr_t addr, uint64_t length, uint64_t access)
	{
		const uint64_t mixed =
			(addr ^ std::rotl(length, 43) ^ std::rotl(access, 58)) * spread;
		return (mixed ^ (mixed >> 32)) * spread;
	}

	// mask is the granule's size less one. Adding it tells apart levels whose granules end
	// together.
	static uint64_t granule_hash(uint64_t addr, uint64_t mask, uint64_t access)
	{
		return (((addr ^ (access << 40)) | mask) + mask) * spread;
	}

	uint64_t first_hash(const Request &request) const
	{
		return request.exact() ? exact_hash(request.addr, request.length, request.access)
				       : start_hash(request.addr, widest_access(request.access));
	}

	// Pairs with the release in HintTable::publish(), after the table was filled.
	HintView hints() const { return hints_.load(std::memory_order_acquire); }

	// Visits the hash of the request's granule at each level, until visit returns true.
	template <typename Visit>
	[[gnu::always_inline]] bool each_level(const Request &request, Visit &&visit) const
	{
		const uint32_t access = widest_access(request.access);
		uint64_t levels = request.exact() ? 0 : levels_.load(std::memory_order_relaxed);
		// An entry is no shorter than a request that it covers.
		for (levels &= -level_of(request.length); levels; levels &= levels - 1)
			if (visit(granule_hash(request.addr, levels ^ (levels - 1), access)))
				return true;
		return false;
	}

	std::atomic<HintView> hints_;
	const uintptr_t page_mask_ = -page_size();
	std::atomic<uint64_t> levels_{0};			 // those that have an entry
	alignas(64) std::array<IntervalSet, access_kinds> sets_; // off the line of every hit
};

// The part that changes it. Needs the cache's lock.
class Index {
public:
	Index(Lookup &lookup, EntryPool &pool) : lookup_(lookup), pool_(pool), hints_(lookup.hints_)
	{
	}

	// all: every entry of the index, this one included, in case the hints need more room.
	void insert(Entry &entry, const EntryList &all);
	void erase(Entry &entry);

	Entry *find(const Request &request) const;
	Entry *any_overlapping(Range range) const;

private:
	template <typename Visit> void each_hash(const Entry &entry, Visit &&visit) const;
	void add_hints(const Entry &entry);
	void count_level(const Entry &entry, int change);

	Lookup &lookup_;
	EntryPool &pool_;
	HintTable hints_;
	std::array<int64_t, 64> at_level_{}; // entries, by the level's bit
};

} // namespace vext::cache
