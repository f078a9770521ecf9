// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// We ask mremap to grow a range in place, to a size for which no address space has room. It always
// fails. But it gives EFAULT if the range is not inside one mapping, and only otherwise goes on to
// find that there is no room.
//
// The system calls are raw, because other libraries hook libc's and take them for changes.
#include "mapping_bounds.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <atomic>

namespace vext::mmu {
namespace {

int try_to_grow(uintptr_t start, size_t length, size_t new_length)
{
	return syscall(SYS_mremap, start, length, new_length, 0UL, 0UL) == -1 ? errno : 0;
}

// The largest number of pages, up to `most`, that passes the test. Zero is taken to pass.
template <typename Test> size_t most_pages(size_t most, Test &&passes)
{
	size_t good = 0, bad = 1;
	for (; bad <= most && passes(bad); bad *= 2)
		good = bad;
	for (bad = std::min(bad, most + 1); bad - good > 1;) {
		const size_t middle = good + (bad - good) / 2;
		(passes(middle) ? good : bad) = middle;
	}
	return good;
}

// A length that cannot fit at any address, or 0 if mremap does not answer as we expect. Recent
// kernels reject any length above the size of the address space before they look at the range, so
// this is the largest that gets as far as EFAULT at an address that is never mapped.
size_t find_impossible_length()
{
	// In a small address space, any length that mremap accepts may fit somewhere.
	if (sizeof(void *) < 8)
		return 0;
	const size_t page = page_size();
	// Far from SIZE_MAX: if rounding to huge pages made it wrap, the mapping would shrink.
	const size_t most = (SIZE_MAX / 4 + 1) * 3 / page;
	bool as_expected = true;
	const auto accepted = [&](size_t extra_pages) {
		const int error = try_to_grow(-2 * page, page, (1 + extra_pages) * page);
		as_expected = as_expected && (error == EFAULT || error == EINVAL);
		return as_expected && error == EFAULT;
	};
	const size_t extra = accepted(most) ? most : most_pages(most, accepted);
	return as_expected && extra ? (1 + extra) * page : 0;
}

size_t impossible_length()
{
	static constinit std::atomic<size_t> length{0};
	if (!length)
		length = find_impossible_length();
	return length;
}

// 0 if the range lies inside one mapping, or else mremap's error.
int check_one_mapping(Range range)
{
	const size_t impossible = impossible_length();
	// The new length must be the greater, or the call would unmap the difference.
	if (range.end > impossible)
		return ENOSYS;
	const int error = try_to_grow(range.start, range.length(), impossible);
	// EAGAIN is for locked memory.
	return error == ENOMEM || error == EAGAIN ? 0 : error;
}

bool has_hole(Range range)
{
	// MS_ASYNC does nothing else.
	return syscall(SYS_msync, range.start, range.length(), MS_ASYNC) && errno == ENOMEM;
}

} // namespace

Result<Range> mapping_bounds(uintptr_t address)
{
	const size_t page = page_size();
	Range known = Range{address, address + 1}.pages();
	if (const int error = check_one_mapping(known)) {
		if (has_hole(known))
			return Error{ENOENT};
		return Error{error == EFAULT || error == EINVAL ? EMEDIUMTYPE : error};
	}

	// Another thread's new mapping may merge with this one during the search, and we would then
	// stop in the middle of it. So search until both ends stay where they are.
	for (int tries = 0; tries < 8; tries++) {
		const size_t below = most_pages(known.start / page, [&](size_t pages) {
			return !check_one_mapping({known.start - pages * page, known.end});
		});
		known.start -= below * page;
		const size_t above =
			most_pages((UINTPTR_MAX - known.end) / page, [&](size_t pages) {
				return !check_one_mapping({known.start, known.end + pages * page});
			});
		known.end += above * page;
		if (!below && !above)
			return check_one_mapping(known) ? Result<Range>(Error{EAGAIN}) : known;
	}
	return Error{EAGAIN};
}

bool has_bounds(Range mapping)
{
	return !check_one_mapping(mapping) &&
	       check_one_mapping({mapping.start - page_size(), mapping.end}) &&
	       check_one_mapping({mapping.start, mapping.end + page_size()});
}

bool mappings_meet_at(uintptr_t address)
{
	const Range both{address - page_size(), address + page_size()};
	return !has_hole(both) && check_one_mapping(both);
}

} // namespace vext::mmu
