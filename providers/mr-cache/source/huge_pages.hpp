// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <sys/syscall.h>

#include "util/range.hpp"

namespace vext::cache {

// Whether any of the range, up to its first hole, is hugetlb memory. It asks for a page to be
// remapped to its own size, which changes nothing. Only hugetlb refuses that, at an address that
// does not start a huge page.
inline bool has_huge_pages(Range range)
{
	constexpr size_t usual_size = 2 << 20;
	const size_t page = page_size();
	for (uintptr_t address = range.start; address < range.end;
	     address = (address & -usual_size) + usual_size)
		if (syscall(SYS_mremap, (address & -page) | page, page, page, 0L) == -1)
			return errno == EINVAL;
	return false;
}

} // namespace vext::cache
