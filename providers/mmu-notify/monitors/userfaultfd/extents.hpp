// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Finds how far a probe can reach.
//
// A probe must lie inside one mapping, but a buffer may span several, or be split later by mlock,
// mprotect or madvise. Probes alone find the place, and a table of guesses spares the next search.
#pragma once

#include <array>
#include <atomic>

#include "userfaultfd.hpp"

namespace vext::mmu {

// Thread safe. A wrong guess costs a probe, and nothing else.
class Extents {
public:
	// The part of the pages to probe first.
	Range guess(Range pages) const
	{
		const uintptr_t end = ends_[index_of(pages)].load(std::memory_order_relaxed);
		return end > pages.start && end < pages.end ? Range{pages.start, end} : pages;
	}

	// For pages that the probe has refused, but not the first of them. Gives a start of them
	// that it has accepted.
	Range search(const Userfaultfd &uffd, Range pages)
	{
		size_t good = 1, bad = pages.length() / page_size();
		const auto first = [&](size_t count) {
			return Range{pages.start, pages.start + count * page_size()};
		};
		while (bad - good > 1) {
			const size_t middle = good + (bad - good) / 2;
			const Userfaultfd::Probe answer = uffd.probe(first(middle));
			if (answer == Userfaultfd::Probe::in_flight)
				return first(good);
			(answer == Userfaultfd::Probe::anonymous ? good : bad) = middle;
		}
		ends_[index_of(pages)].store(first(good).end, std::memory_order_relaxed);
		return first(good);
	}

private:
	static size_t index_of(Range pages)
	{
		return uint64_t{pages.start} * 0x9e3779b97f4a7c15 >> 56;
	}

	std::array<std::atomic<uintptr_t>, 256> ends_{};
};

} // namespace vext::mmu
