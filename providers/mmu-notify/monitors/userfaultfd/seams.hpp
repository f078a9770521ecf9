// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Bounds the number of mappings that following keeps apart.
//
// The kernel merges a new mapping into its neighbour, unless that is followed. Once both have been
// written to, they never merge again. We call the address where they meet a seam. If each new
// mapping were followed in its turn, a program that maps its buffers one by one would get a seam
// for each, and run out of mappings. If we leave a new mapping alone, the next ones merge into it.
#pragma once

#include <algorithm>
#include <array>

#include "monitors/mapping_bounds.hpp"

namespace vext::mmu {

// Not thread safe.
class Seams {
public:
	// Whether to follow a mapping that meets a followed one at this address.
	//
	// The first seams, a 32nd of the usual vm.max_map_count, are free. After them, the nth must
	// be earned by n cubed refusals. So their number grows very slowly, and yet a mapping that
	// is used again and again gets followed.
	bool allow(uintptr_t seam)
	{
		if (std::count(seams_.begin(), seams_.begin() + count_, seam))
			return true;
		if (count_ >= free_seams)
			forget_some_that_have_gone();
		if (count_ >= free_seams) {
			const size_t nth = count_ - free_seams + 1;
			if (count_ == seams_.size() || refusals_++ < nth * nth * nth)
				return false;
			refusals_ = 0;
		}
		seams_[count_++] = seam;
		return true;
	}

private:
	static constexpr size_t free_seams = 2048;

	// No event tells of an unmap once we have let go, so we ask about a few at a time.
	void forget_some_that_have_gone()
	{
		for (int looks = 0; looks < 2; looks++) {
			uintptr_t &seam = seams_[next_look_++ % count_];
			if (!mappings_meet_at(seam))
				seam = seams_[--count_];
		}
	}

	std::array<uintptr_t, free_seams + 1024> seams_{};
	size_t count_ = 0, next_look_ = 0, refusals_ = 0;
};

} // namespace vext::mmu
