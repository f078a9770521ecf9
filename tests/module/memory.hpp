// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Memory to watch.
#pragma once

#include "util/fd.hpp"
#include "util/mapping.hpp"

#include "system.hpp"

namespace test {

inline const size_t page = sysconf(_SC_PAGESIZE);
inline constexpr size_t huge_page = size_t{2} << 20;
inline constexpr int read_write = PROT_READ | PROT_WRITE;
inline constexpr int private_anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

inline uint64_t number(const void *address)
{
	return reinterpret_cast<uintptr_t>(address);
}

vext::Mapping map(size_t length, int protection, int flags, int fd = -1);
vext::Fd memory_file(size_t pages);

// A mapping with a guard on either side, so that it merges with no other. It has no transparent
// huge pages, whose splitting and collapsing would be events of their own.
class Pages {
public:
	explicit Pages(size_t count, int flags = private_anonymous, int fd = -1);

	char *at(size_t index) const
	{
		return static_cast<char *>(all_.addr()) + (index + 1) * page;
	}
	size_t count() const { return count_; }
	size_t bytes() const { return count_ * page; }

	void fill(char value = 1) const;
	void discard(size_t index, size_t count = 1) const;
	void discard() const { discard(0, count_); }

private:
	vext::Mapping all_;
	size_t count_;
};

// Discards the pages over and over, for as long as the thread object lives.
std::jthread keep_discarding(const Pages &pages);

// One huge page of hugetlbfs, added to the pool for as long as it lives. Needs root.
class HugePage {
public:
	char *start() const { return static_cast<char *>(mapping_.addr()); }
	// Before Linux 5.18 the kernel cannot, and it is mapped anew.
	void discard() const
	{
		REQUIRE(!madvise(start(), huge_page, MADV_DONTNEED) ||
			mmap(start(), huge_page, read_write, flags | MAP_FIXED, -1, 0) == start());
	}

private:
	static constexpr int flags = private_anonymous | MAP_HUGETLB | (21 << MAP_HUGE_SHIFT);

	kernel::Setting pool_{"/sys/kernel/mm/hugepages/hugepages-2048kB/nr_overcommit_hugepages",
			      "64"}; // reservations that earlier tests have lost count against it
	vext::Mapping mapping_ = map(huge_page, read_write, flags);
};

} // namespace test
