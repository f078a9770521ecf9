// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Ways in which caches have confused one entry with another, or grown without bound.
#include <algorithm>
#include <cstring>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

TEST(ending_one_entry_leaves_its_page_watched_for_the_other)
{
	for (const bool same_cache : {true, false}) {
		Pins pins;
		Cache cache(pins), second(pins);
		Cache &other = same_cache ? cache : second;
		Buffer buffer;
		const vext_mr *leaving = other.get(buffer.addr(), 2 * page);
		assert_true(cache.fresh(buffer.addr(1), 2 * page));
		assert_int_equal(cache_ops().revoke(other, leaving), 0);
		assert_int_equal(second.close(), 0);
		assert_true(cache.has(buffer.addr(1), 2 * page));
		assert_int_equal(madvise(buffer.addr(1), page, MADV_DONTNEED), 0);
		assert_true(cache.fresh(buffer.addr(1), 2 * page));
	}
}

TEST(putting_an_old_handle_leaves_the_new_entry_watched)
{
	Pins pins;
	Cache cache(pins);
	Buffer buffer;
	const vext_mr *old = cache.get(buffer);
	buffer.remap();
	assert_true(cache.fresh(buffer));
	cache.put(old);
	assert_true(cache.has(buffer));
	buffer.remap();
	assert_true(cache.fresh(buffer));
}

TEST(a_held_key_survives_the_unmap_of_its_tail_and_ends_once)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	const vext_mr *held = cache.get(buffer);
	munmap(buffer.addr(3), page);
	assert_false(cache.has(buffer.addr(), page));
	assert_int_equal(cache_ops().flush(cache), 0);
	stamp(buffer.addr(), 3 * page);
	assert_true(moves_current_bytes(*pins.device, held->lkey, buffer.addr(), 3 * page));
	assert_int_equal(pins.deregs, 0);
	cache.put(held);
	assert_int_equal(cache.close(), 0);
	assert_int_equal(pins.deregs, 1);
}

TEST(asking_for_more_rights_leaves_the_old_key_as_it_was)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	const vext_mr *narrow = cache.get(buffer, 0), *wide = cache.get(buffer, remote_read);
	char byte = 0;
	for (const vext_mr *mr : {narrow, wide})
		assert_true(moves_current_bytes(*pins.device, mr->lkey, buffer.addr(),
						buffer.length()));
	assert_int_equal(narrow->access, 0);
	assert_false(pins.device->remote_read(narrow->rkey, buffer.addr(), 1, &byte));
	assert_int_equal(pins.device->remote_read(wide->rkey, buffer.addr(), 1, &byte),
			 device_is_verbs());
	assert_ptr_equal(cache.get(buffer, 0), narrow);
	for (const vext_mr *mr : {narrow, narrow, wide})
		cache.put(mr);
}

TEST(small_buffers_on_one_page_or_in_a_huge_page_are_covered)
{
	Pins pins;
	Cache cache(pins);
	const Buffer huge(2 * mebibyte);
	madvise(huge.addr(), huge.length(), MADV_HUGEPAGE);
	for (int round = 0; round < 2; round++) {
		assert_int_equal(madvise(huge.addr(), huge.length(), MADV_DONTNEED), 0);
		for (const unsigned access : {local, remote_write})
			for (const size_t offset : {size_t{8}, size_t{200}, page - 8, mebibyte})
				assert_true(cache.fresh(huge.addr() + offset, 16, access));
	}
	assert_true(pins.peak_bytes < mebibyte / 2);
}

TEST(a_request_above_the_devices_largest_fails_and_neighbours_are_not_merged_past_it)
{
	Pins pins;
	pins.before_reg = [](const vext_mr_request &request) {
		return request.length > 2 * page ? EINVAL : 0;
	};
	Cache cache(pins);
	const Buffer buffer;
	for (size_t i = 0; i < 3; i++)
		assert_true(cache.fresh(buffer.addr(i), 2 * page));
	assert_fails_with(cache_ops().get(cache, buffer.addr(), 3 * page, local, 0), EINVAL);
	// It is the rounding to pages that makes this one too large.
	assert_true(cache.fresh(buffer.addr() + 8, 2 * page));
}

TEST(a_sliding_window_stays_within_the_limit_and_is_not_registered_again_and_again)
{
	admit_everything();
	constexpr size_t window = 16, steps = 600;
	Pins pins(open_counter());
	size_t registered = 0;
	pins.after_reg = [&](const vext_mr_request &request) { registered += request.length; };
	Cache cache(pins, {.max_bytes = 20 * window * page});
	const Buffer buffer((steps + window) * page);
	for (size_t i = 0; i < steps; i++)
		cache.put(cache.get(buffer.addr(i), window * page));
	assert_in_range(pins.peak_bytes, page, 20 * window * page);
	assert_in_range(registered, page, steps * window * page);
}

TEST(scattered_ranges_split_no_mapping)
{
	admit_everything();
	// More than it would take to use up the default vm.max_map_count.
	const size_t ranges = std::clamp<size_t>(operations(100000), 33000, 100000);
	const size_t length = 2 * ranges * page;
	char *start = lonely_addresses(2 * length);
	assert_ptr_equal(mmap(start, length, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0),
			 start);
	Pins pins(open_counter());
	Cache cache(pins, {.max_bytes = UINT64_MAX});
	const size_t before = count_mappings();
	for (size_t i = 0; i < ranges; i++)
		cache.put(cache.get(start + 2 * i * page, page));
	assert_int_equal(cache.stats().regions, ranges);
	assert_true(count_mappings() < before + 500);
	assert_ptr_equal(mremap(start, length, 2 * length, 0), start);
	munmap(start, 2 * length);
}

TEST(realloc_of_a_cached_buffer_keeps_its_contents)
{
	Pins pins;
	Cache cache(pins);
	auto *block = static_cast<char *>(std::calloc(mebibyte, 1));
	for (size_t size = mebibyte; size <= 64 * mebibyte; size *= 4) {
		assert_true(cache.fresh(block + size / 2, page));
		std::memcpy(block, &size, sizeof(size));
		auto *grown = static_cast<char *>(std::realloc(block, 4 * size));
		assert_non_null(grown);
		block = grown;
		assert_memory_equal(block, &size, sizeof(size));
	}
	std::free(block);
}

TEST(unmaps_with_no_cache_call_leave_memory_flat_and_release_the_dead_pins)
{
	admit_everything();
	Pins pins;
	Cache cache(pins);
	const Buffer buffer(1024 * page);
	for (size_t i = 0; i < 64; i++)
		assert_true(cache.fresh(buffer.addr(i), page));
	// Each of these is an event: the mapping stays watched, unlike a new one.
	const auto churn = [&](size_t count) {
		for (size_t i = 0; i < count; i++)
			REQUIRE(madvise(buffer.addr(i % 1024), page, MADV_DONTNEED) == 0);
	};
	churn(1024);
	assert_true(eventually([&] { return pins.live() == 0; }));
	const size_t before = resident_bytes();
	churn(operations(100000));
	for (size_t i = 0; i < 1024; i++)
		munmap(buffer.addr(i), page);
	assert_true(sanitized || resident_bytes() < before + mebibyte / 2);
}
