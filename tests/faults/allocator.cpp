// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "allocator.hpp"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <span>

#include "util/objects.hpp"
#include "util/range.hpp"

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

// Without a sanitizer, each of the product's objects has its own operator new, which calls these.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern "C" void *__libc_memalign(size_t alignment, size_t size);
extern "C" void __libc_free(void *block);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

namespace {

// All that is loaded at the start but the product. What comes later are its plugins.
std::array<vext::Range, 64> others_code;
std::atomic<size_t> others{0};

[[gnu::constructor]] void find_others()
{
	size_t count = 0;
	vext::each_object([&](const dl_phdr_info &object) {
		const std::string_view name = basename(object.dlpi_name);
		if (name.starts_with("libvext") || name.starts_with("libibverbs-ext"))
			return false;
		for (const auto &segment : std::span(object.dlpi_phdr, object.dlpi_phnum))
			if (const uintptr_t start = object.dlpi_addr + segment.p_vaddr;
			    segment.p_flags & PF_X)
				others_code.at(count++) = {start, start + segment.p_memsz};
		return false;
	});
	others = count;
}

// A block of the product's ends in a mark that depends on its address.
uintptr_t &mark_of(void *block)
{
	return *reinterpret_cast<uintptr_t *>(static_cast<char *>(block) +
					      malloc_usable_size(block) - sizeof(uintptr_t));
}

uintptr_t mark_for(void *block)
{
	return reinterpret_cast<uintptr_t>(block) * 0x9e3779b97f4a7c15;
}

void *allocate_for(const void *caller, size_t alignment, size_t size)
{
	const auto has_caller = [&](vext::Range code) {
		return code.contains(vext::Range::of(caller, 1));
	};
	if (!others || std::any_of(others_code.begin(), others_code.begin() + others, has_caller))
		return __libc_memalign(alignment, size);
	const auto hook = test::allocator_hook.load(std::memory_order_relaxed);
	void *block = hook && !hook(true) ? nullptr
					  : __libc_memalign(alignment, size + sizeof(uintptr_t));
	if (block) {
		mark_of(block) = mark_for(block);
		test::live_allocations.fetch_add(1, std::memory_order_relaxed);
	}
	return block;
}

} // namespace

void *malloc(size_t size) noexcept
{
	return allocate_for(__builtin_return_address(0), alignof(std::max_align_t), size);
}

void *aligned_alloc(size_t alignment, size_t size) noexcept
{
	return allocate_for(__builtin_return_address(0), alignment, size);
}

void free(void *block) noexcept
{
	if (block && mark_of(block) == mark_for(block)) {
		mark_of(block) = 0;
		return release(block);
	}
	__libc_free(block);
}
#endif
