// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "allocator.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

std::atomic<bool (*)(bool)> test::allocator_hook{nullptr};
std::atomic<long> test::live_allocations{0};

namespace {

void *try_allocate(size_t size, std::align_val_t alignment = {}) noexcept
{
	void *block = nullptr;
	const auto hook = test::allocator_hook.load(std::memory_order_relaxed);
	const size_t least = alignof(std::max_align_t);
	if ((hook && !hook(true)) ||
	    posix_memalign(&block, std::max(least, static_cast<size_t>(alignment)), size))
		return nullptr;
	test::live_allocations.fetch_add(1, std::memory_order_relaxed);
	return block;
}

void *allocate(size_t size, std::align_val_t alignment = {})
{
	void *block = try_allocate(size, alignment);
	return block ? block : throw std::bad_alloc();
}

void release(void *block) noexcept
{
	if (!block)
		return;
	if (const auto hook = test::allocator_hook.load(std::memory_order_relaxed))
		hook(false);
	test::live_allocations.fetch_sub(1, std::memory_order_relaxed);
	std::free(block);
}

} // namespace

// Every form, as a sanitizer would supply any that we left out.
// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define REPLACE(NEW, DELETE) \
	void *operator NEW(size_t n) { return allocate(n); } \
	void *operator NEW(size_t n, std::align_val_t a) { return allocate(n, a); } \
	void *operator NEW(size_t n, const std::nothrow_t &) noexcept { return try_allocate(n); } \
	void *operator NEW(size_t n, std::align_val_t a, const std::nothrow_t &) noexcept \
		{ return try_allocate(n, a); } \
	void operator DELETE(void *p) noexcept { release(p); } \
	void operator DELETE(void *p, size_t) noexcept { release(p); } \
	void operator DELETE(void *p, std::align_val_t) noexcept { release(p); } \
	void operator DELETE(void *p, size_t, std::align_val_t) noexcept { release(p); }
// NOLINTEND(bugprone-macro-parentheses)
REPLACE(new, delete)
REPLACE(new[], delete[])
// clang-format on
