// Huge pages come from a small pool. The program may want them again the moment that it has
// unmapped or discarded them, and we could release them only afterwards. So no source keeps them.
#pragma once

#include <sys/syscall.h>
#include <sys/utsname.h>

#include <atomic>

#include "util/range.hpp"

namespace vext::cache {

inline bool linux_is_before(const char *version)
{
	utsname system{};
	uname(&system);
	return strverscmp(system.release, version) < 0;
}

// Whether any of the range, up to its first hole, is hugetlb memory. It asks for a page to be
// remapped to its own size, which changes nothing. Only hugetlb refuses that, at an address that
// does not start a huge page. An older kernel is asked to grow more than any mapping holds, and
// gives EINVAL only for hugetlb.
inline bool has_huge_pages(Range range)
{
	constexpr size_t usual_size = 2 << 20, too_much = SIZE_MAX / 4 * 3;
	static constinit std::atomic<int> is_old{-1};
	if (is_old < 0)
		is_old = linux_is_before("5.16");
	const size_t page = page_size();
	for (uintptr_t address = range.start; address < range.end;
	     address = (address & -usual_size) + usual_size) {
		const uintptr_t odd = (address & -page) | page;
		if (syscall(SYS_mremap, odd, page, page, 0L) == -1)
			return errno == EINVAL;
		if (is_old && syscall(SYS_mremap, odd, too_much, too_much + page, 0L) == -1 &&
		    errno != EFAULT)
			return errno == EINVAL;
	}
	return false;
}

} // namespace vext::cache
