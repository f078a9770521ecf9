// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "buffer.hpp"

#include <atomic>
#include <cstring>

#include "harness.hpp"

namespace test {

char *lonely_addresses(size_t length)
{
	// Below the program's own image, which the sanitizers allow too.
	constexpr uintptr_t span = uintptr_t{256} << 30, unit = 2 * mebibyte;
	static std::atomic<uintptr_t> used{0};
	const uintptr_t base =
		(reinterpret_cast<uintptr_t>(&used) - span - 512 * unit) / unit * unit;
	const uintptr_t size = (length + 3 * unit - 1) / unit * unit;
	const uintptr_t offset = used.fetch_add(size);
	REQUIRE(offset + size <= span);
	return reinterpret_cast<char *>(base + offset + unit);
}

void stamp(void *addr, size_t length)
{
	static std::atomic<uint64_t> stamps{1};
	// Relaxed, so that it does not hide a race from ThreadSanitizer.
	const uint64_t value = stamps.fetch_add(1, std::memory_order_relaxed);
	for (size_t offset = 0; offset + sizeof(value) <= length; offset += page)
		std::memcpy(static_cast<char *>(addr) + offset, &value, sizeof(value));
}

Buffer::Buffer(size_t length) : addr_(lonely_addresses(length)), length_(length)
{
	map();
}

void Buffer::unmap()
{
	REQUIRE(munmap(addr_, length_) == 0);
}

void Buffer::map(int flags, int fd)
{
	REQUIRE(mmap(addr_, length_, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd, 0) == addr_);
	stamp(addr_, length_);
}

} // namespace test
