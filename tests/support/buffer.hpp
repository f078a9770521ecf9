// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Memory for tests that map and unmap.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace test {

inline const size_t page = static_cast<size_t>(getpagesize());
constexpr size_t mebibyte = size_t{1} << 20;

// See tools/vext/pins/test_memory.hpp.
char *lonely_addresses(size_t length);
void stamp(void *addr, size_t length);

// Stamped private anonymous memory at lonely addresses.
class Buffer {
public:
	explicit Buffer(size_t length = 4 * page);
	~Buffer() { munmap(addr_, length_); }
	Buffer(const Buffer &) = delete;

	char *addr(size_t pages = 0) const { return addr_ + pages * page; }
	size_t length() const { return length_; }

	void unmap();
	// New, stamped pages in place of whatever is there.
	void map(int flags = MAP_PRIVATE | MAP_ANONYMOUS, int fd = -1);
	void remap()
	{
		unmap();
		map();
	}
	// Two ways to other pages that userfaultfd raises no event for. The second needs
	// Linux 6.13.
	void attach_segment();
	void guard_and_unguard();

private:
	char *addr_;
	size_t length_;
};

} // namespace test
