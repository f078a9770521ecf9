// Remembers where memory has lately been refused, as finding that out can cost more than the pin.
//
// Nothing reports when memory that is not watched goes away. So a refusal stands for a number of
// gets, which grows while it keeps being found again. One that has ceased to hold costs no more
// than those registrations, and never a wrong one.
#pragma once

#include <array>
#include <span>

#include "source/source.hpp"

namespace vext::cache {

// Guarded by the store's lock.
class Refusals {
public:
	// The others pass, or decide which error a failed pin gives.
	static bool may_last(vext_mr_bypass_reason reason)
	{
		return reason != VEXT_MR_BYPASS_UNSTABLE && reason != VEXT_MR_BYPASS_UNMAPPED &&
		       reason != VEXT_MR_BYPASS_RESOURCES;
	}

	Refusal recall(Range pages)
	{
		Entry *entry = find(pages);
		if (!entry || !entry->gets_left)
			return {};
		entry->gets_left--;
		entry->count++;
		return entry->reason;
	}

	// Whether to look up the mapping of pages that have just been refused. That is slow on
	// older kernels, so for new places it is done only now and then.
	bool wants_mapping(Range pages) { return find(pages) || ++new_places_ % 8 == 0; }

	// around is all that would be refused for the same reason, or empty if that is not known.
	void remember(Range pages, Range around, vext_mr_bypass_reason reason)
	{
		Entry *entry = find(pages);
		const uint64_t count = entry && entry->reason == reason ? entry->count + 1 : 1;
		if (!entry)
			entry = &entries_[added_++ % entries_.size()];
		*entry = {around.empty() ? pages : around, !around.empty(), reason, count,
			  std::min(count / 4, most_gets)};
	}

	void forget(Range pages)
	{
		// Several may have grown to the same mapping.
		while (Entry *entry = find(pages))
			*entry = {};
	}

private:
	static constexpr uint64_t most_gets = 64;

	struct Entry {
		Range range;
		bool holds_for_parts = false;
		vext_mr_bypass_reason reason{};
		uint64_t count = 0, gets_left = 0;
	};

	Entry *find(Range pages)
	{
		for (Entry &each : std::span(entries_).first(std::min(added_, entries_.size())))
			if (each.holds_for_parts ? each.range.contains(pages) : each.range == pages)
				return &each;
		return nullptr;
	}

	std::array<Entry, 32> entries_{};
	size_t added_ = 0, new_places_ = 0;
};

} // namespace vext::cache
