// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Memory for judging a pin: where to put it, and what to write in it.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <stdexcept>

#include "util/range.hpp"

namespace vext {

// Addresses far from any other mapping and from where the kernel puts new ones. So a hole stays a
// hole, and no neighbour disturbs a watch. Aligned for huge pages.
inline char *lonely_addresses(size_t length)
{
	constexpr uintptr_t unit = 2 << 20, gap = 512 * unit;
	constexpr uintptr_t span = uintptr_t{256} << (sizeof(uintptr_t) == 8 ? 30 : 20);
	static std::atomic<uintptr_t> used{0};
	// Below the program's own image, which the sanitizers allow too. A program that is not
	// position independent has no room there.
	const uintptr_t image = reinterpret_cast<uintptr_t>(&used) / unit * unit;
	const uintptr_t base = image > span + gap ? image - span - gap : image + span + gap;
	const uintptr_t size = (length + 3 * unit - 1) / unit * unit;
	const uintptr_t offset = used.fetch_add(size);
	if (offset + size > span)
		throw std::length_error("no unused addresses are left");
	return reinterpret_cast<char *>(base + offset + unit);
}

// Writes a value that has not been written before at the start of each page.
inline void stamp(void *addr, size_t length)
{
	static std::atomic<uint64_t> stamps{1};
	// Relaxed, so that it does not hide a race from ThreadSanitizer.
	const uint64_t value = stamps.fetch_add(1, std::memory_order_relaxed);
	for (size_t offset = 0; offset + sizeof(value) <= length; offset += page_size())
		std::memcpy(static_cast<char *>(addr) + offset, &value, sizeof(value));
}

} // namespace vext
