// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Finds an entry that can serve a request, among entries that overlap freely.
//
// The truth is one interval tree for each access. In front of the trees, hints make the usual
// requests a single probe. An entry has a hint
//   - for the page that it starts in, as most requests start where an earlier one did;
//   - for its exact bytes, if it has remote rights;
//   - for each of the few granules that it touches, at the level of granule that suits its length,
//     for requests that start inside it.
// All of it can be read without the lock, by a reader that checks what it finds.
#pragma once

#include "hint_table.hpp"
#include "request.hpp"

namespace vext::cache {

// The part that readers use.
class Lookup {
public:
	// Where the likeliest entry is.
	Hints::Candidates first_guess(const Request &request) const
	{
		return hints_.find(
			request.exact() ? exact_hash(request.addr, request.length, request.access)
					: start_hash(request.addr, widest_access(request.access)));
	}

	// Offers take() every handle that may fit, likeliest first, until it accepts one.
	template <typename Take> const Handle *search(const Request &request, Take &&take) const
	{
		for (auto found = first_guess(request); found; found.next())
			if (const Handle &handle = *found; take(handle))
				return &handle;
		return search_inside(request, take);
	}

	template <typename Take>
	const Handle *search_inside(const Request &request, Take &&take) const
	{
		const uint32_t widest = widest_access(request.access);
		uint32_t levels = request.exact() ? 0 : levels_.load(std::memory_order_relaxed);
		// An entry is no shorter than a request that it covers.
		for (levels &= ~0U << level_of(request.length); levels; levels &= levels - 1) {
			const auto level = static_cast<unsigned>(std::countr_zero(levels));
			const uint64_t hash =
				granule_hash(request.addr >> granule_shift(level), level, widest);
			for (auto found = hints_.find(hash); found; found.next())
				if (const Handle &handle = *found; take(handle))
					return &handle;
		}
		if (const Entry *entry = in_tree(request, widest); entry && take(*entry->handle))
			return entry->handle;
		if (widest == request.access)
			return nullptr;
		const Entry *entry = in_tree(request, request.access);
		return entry && take(*entry->handle) ? entry->handle : nullptr;
	}

private:
	friend class Index;

	static constexpr size_t access_kinds = 64;
	static constexpr unsigned level_count = 18;
	static constexpr uint64_t golden = 0x9e3779b97f4a7c15; // spreads even strides evenly

	static size_t kind_of(uint32_t access)
	{
		return (access & 31) | (access & IBV_ACCESS_RELAXED_ORDERING ? 32 : 0);
	}

	// Level n has the lengths above 4 KiB * 8^n, up to 8 times that: at most five granules.
	static unsigned level_of(size_t length)
	{
		return (static_cast<unsigned>(std::bit_width((length - 1) | 4096)) - 13) / 3;
	}
	static unsigned granule_shift(unsigned level) { return 13 + 3 * level; }

	uint64_t start_hash(uintptr_t addr, uint64_t access) const
	{
		return ((addr >> page_shift_) ^ (access << 40)) * golden;
	}
	static uint64_t exact_hash(uintptr_t addr, uint64_t length, uint64_t access)
	{
		const uint64_t mixed =
			(addr ^ std::rotl(length, 43) ^ std::rotl(access, 58)) * golden;
		return (mixed ^ (mixed >> 32)) * golden;
	}
	static uint64_t granule_hash(uint64_t granule, uint64_t level, uint64_t access)
	{
		return (granule ^ (access << 40) ^ ((level + 1) << 48)) * golden;
	}

	const Entry *in_tree(const Request &request, uint32_t access) const
	{
		const IntervalTree &tree = trees_[kind_of(access)];
		return static_cast<const Entry *>(request.exact()
							  ? tree.find_equal(request.range())
							  : tree.find_containing(request.range()));
	}

	Hints hints_;
	const unsigned page_shift_ = static_cast<unsigned>(std::countr_zero(page_size()));
	std::atomic<uint32_t> levels_{0}; // a bit for each level that has an entry
	alignas(64) std::array<IntervalTree, access_kinds> trees_; // off the line of every hit
};

// The part that changes it. Needs the cache's lock.
class Index {
public:
	explicit Index(Lookup &lookup) : lookup_(lookup), hints_(lookup.hints_) {}

	// all: every entry of the index, this one included, in case the hints need more room.
	void insert(Entry &entry, const EntryList &all);
	void erase(Entry &entry);

	const Handle *find(const Request &request) const;
	Entry *any_overlapping(Range range) const;

private:
	template <typename Visit> void each_hash(const Entry &entry, Visit &&visit) const;
	void add_hints(const Entry &entry);
	void count_level(const Entry &entry, int change);

	Lookup &lookup_;
	HintTable hints_;
	std::array<int64_t, Lookup::level_count> at_level_{};
};

} // namespace vext::cache
