// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What hits, and what a hit may be given.
#include <algorithm>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

TEST(a_second_get_hits)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	for (int i = 0; i < 3; i++)
		assert_true(cache.fresh(buffer));
	const auto stats = cache.stats();
	assert_int_equal(stats.misses, 1);
	assert_int_equal(stats.hits, 2);
	assert_int_equal(stats.bypasses, 0);
	assert_int_equal(stats.regions, 1);
	assert_int_equal(stats.pinned_bytes, buffer.length());
	assert_int_equal(stats.monitor, monitor());
	assert_int_equal(pins.regs, 1);
}

TEST(a_handle_describes_its_registration)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	const vext_mr *mr = cache.get(buffer.addr() + 10, 100, remote_read);
	assert_int_equal(mr->size, sizeof(*mr));
	assert_int_equal(mr->lkey, mr->mr->lkey);
	assert_int_equal(mr->rkey, mr->mr->rkey);
	assert_int_equal(mr->access, remote_read);
	assert_ptr_equal(mr->addr, buffer.addr() + 10);
	assert_int_equal(mr->length, 100);
	assert_ptr_equal(mr->context, &mr->mr->lkey);
	cache.put(mr);
}

TEST(a_miss_registers_no_page_beyond_the_request)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	cache.put(cache.get(buffer.addr(), page));
	const vext_mr *mr = cache.get(buffer.addr(1) + 1, page);
	assert_ptr_equal(mr->mr->addr, buffer.addr(1));
	assert_int_equal(mr->mr->length, 2 * page);
	cache.put(mr);
}

TEST(any_part_of_a_local_entry_hits_and_nothing_more)
{
	for (const size_t pages : {1, 2, 3, 8, 9, 64, 65, 700}) {
		Pins pins;
		Cache cache(pins);
		const Buffer buffer((pages + 2) * page);
		cache.put(cache.get(buffer.addr(1), pages * page));
		for (size_t first = 1; first <= pages; first++) {
			assert_true(cache.has(buffer.addr(first) + 7, 1));
			assert_true(cache.has(buffer.addr(first), (pages + 1 - first) * page));
			assert_false(cache.has(buffer.addr(first), (pages + 1 - first) * page + 1));
		}
		assert_false(cache.has(buffer.addr(1) - 1, 2));
		assert_int_equal(pins.regs, 1);
	}
}

TEST(overlapping_entries_are_found_whenever_one_covers_the_request)
{
	admit_everything();
	constexpr size_t pages = 256;
	Pins pins(open_counter());
	Cache cache(pins, {.max_bytes = UINT64_MAX});
	const Buffer buffer(pages * page);
	std::mt19937 random(1);
	std::vector<std::pair<size_t, size_t>> cached;
	for (int i = 0; i < 3000; i++) {
		const size_t first = random() % pages;
		const size_t end = std::min(pages, first + 1 + random() % 24);
		const bool covered = std::any_of(cached.begin(), cached.end(), [&](auto entry) {
			return entry.first <= first && end <= entry.second;
		});
		assert_int_equal(cache.has(buffer.addr(first), (end - first) * page), covered);
		if (i % 40 == 0) {
			assert_int_equal(cache_ops().invalidate(cache, buffer.addr(first), 1), 0);
			std::erase_if(cached, [&](auto entry) {
				return entry.first <= first && first < entry.second;
			});
		} else if (!covered) {
			cache.put(cache.get(buffer.addr(first), (end - first) * page, local,
					    VEXT_MR_TIGHT));
			cached.emplace_back(first, end);
		}
	}
	assert_int_equal(cache.stats().regions, cached.size());
}

TEST(a_remote_key_covers_exactly_the_bytes_asked_for)
{
	admit_everything();
	Pins pins;
	Cache cache(pins, {.flags = VEXT_MR_CACHE_KEEP_KEYS});
	const Buffer buffer;
	cache.put(cache.get(buffer, remote_read));
	for (int round = 0; round < 2; round++)
		for (size_t offset = 0; offset < page; offset += 64) {
			const vext_mr *mr = cache.get(buffer.addr() + offset, 64, remote_read);
			assert_ptr_equal(mr->mr->addr, buffer.addr() + offset);
			assert_int_equal(mr->mr->length, 64);
			cache.put(mr);
		}
	assert_int_equal(cache.stats().hits, page / 64);
}

TEST(cover_widens_the_bytes_but_not_the_rights)
{
	Pins pins;
	Cache cache(pins, {.flags = VEXT_MR_CACHE_KEEP_KEYS});
	const Buffer buffer;
	cache.put(cache.get(buffer, remote_read | remote_write));
	assert_true(cache.has(buffer.addr(2), 64, remote_read | remote_write, VEXT_MR_COVER));
	assert_false(cache.has(buffer.addr(2), 64, remote_read | remote_write));
	assert_false(cache.has(buffer.addr(2), 64, remote_read, VEXT_MR_COVER));
}

TEST(rights_never_widen)
{
	admit_everything();
	std::vector<unsigned> kinds;
	for (unsigned bits = 0; bits < 64; bits++) {
		const unsigned access = (bits & 31) | (bits & 32 ? IBV_ACCESS_RELAXED_ORDERING : 0);
		if (access & local ||
		    !(access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)))
			kinds.push_back(access);
	}
	Pins pins;
	Cache cache(pins, {.flags = VEXT_MR_CACHE_KEEP_KEYS});
	const Buffer buffer(page);
	for (const unsigned cached : kinds) {
		cache.put(cache.get(buffer, cached));
		for (const unsigned asked : kinds) {
			const bool local_reader = (asked & ~IBV_ACCESS_RELAXED_ORDERING) == 0;
			assert_int_equal(cache.has(buffer, asked),
					 asked == cached ||
						 (local_reader && cached == (asked | local)));
		}
		assert_int_equal(cache_ops().flush(cache), 0);
	}
}

TEST(lookup_never_registers)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	assert_false(cache.has(buffer));
	assert_false(cache.has(buffer, local | IBV_ACCESS_ZERO_BASED));
	assert_int_equal(pins.regs, 0);
	assert_int_equal(cache.stats().misses + cache.stats().bypasses, 0);
}

TEST(odd_access_bits_bypass_with_the_exact_range)
{
	Pins pins;
	unsigned seen = 0;
	pins.before_reg = [&](const vext_mr_request &request) {
		seen = request.access;
		// Whether the device takes them is not the point.
		const_cast<vext_mr_request &>(request).access = local;
		return 0;
	};
	Cache cache(pins);
	const Buffer buffer;
	cache.put(cache.get(buffer));
	for (const unsigned bit :
	     {unsigned{IBV_ACCESS_ZERO_BASED}, unsigned{IBV_ACCESS_ON_DEMAND}, 1U << 31, ~0U}) {
		const vext_mr *mr = cache.get(buffer.addr() + 1, 10, local | bit);
		assert_int_equal(seen, local | bit);
		assert_ptr_equal(mr->mr->addr, buffer.addr() + 1);
		assert_false(cache_ops().is_current(cache, mr));
		cache.put(mr);
		assert_int_equal(pins.live(), 1);
	}
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_ACCESS], 4);
}

// A sanitizer's runtime makes system calls of its own.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
TEST(a_hit_makes_no_system_call_but_the_probe)
{
	constexpr size_t rounds = 100;
	for (const unsigned flags : {0U, unsigned{VEXT_MR_CACHE_ORDERED_UNMAPS}}) {
		Pins pins;
		Cache cache(pins, {.flags = flags | VEXT_MR_CACHE_KEEP_KEYS});
		const Buffer buffer;
		const auto three_hits = [&] {
			cache.put(cache.get(buffer));
			cache.put(cache.get(buffer.addr(2), 64, 0));
			cache.put(cache.get(buffer.addr(1), 64, remote_read));
		};
		const size_t calls = count_system_calls(three_hits, [&] {
			for (size_t i = 0; i < rounds; i++)
				three_hits();
		});
		const bool probed = monitor() == VEXT_MONITOR_USERFAULTFD && !flags;
		assert_int_equal(calls, probed ? 3 * rounds : 0);
		assert_int_equal(cache.stats().hits, 3 * rounds + 1);
	}
}
#endif

TEST(slow_callbacks_block_no_hit)
{
	Pins pins;
	const Buffer warm, cold, dead;
	std::atomic<int> stalled{0};
	std::atomic<bool> go{false};
	const auto stall = [&](const void *addr, const Buffer &buffer) {
		if (addr == buffer.addr()) {
			stalled++;
			REQUIRE(eventually([&] { return go.load(); }));
		}
		return 0;
	};
	pins.before_reg = [&](const vext_mr_request &request) { return stall(request.addr, cold); };
	pins.before_dereg = [&](ibv_mr *mr) { return stall(mr->addr, dead); };
	Cache cache(pins);
	assert_true(cache.fresh(warm) && cache.fresh(dead));
	std::thread misser([&] { REQUIRE(cache.fresh(cold)); });
	munmap(dead.addr(), page);
	assert_true(eventually([&] { return stalled == 2; }));

	// An event is pending for this hit, too.
	Buffer other;
	assert_true(cache.fresh(other));
	other.remap();
	assert_true(cache.has(warm));
	go = true;
	misser.join();
}

TEST(threads_that_miss_at_once_leave_one_entry)
{
	Pins pins;
	std::atomic<int> arrived{0};
	pins.before_reg = [&](const vext_mr_request &) {
		arrived++;
		REQUIRE(eventually([&] { return arrived >= 3; }));
		return 0;
	};
	Cache cache(pins);
	const Buffer buffer;
	{
		std::array<std::jthread, 3> threads;
		for (auto &thread : threads)
			thread = std::jthread([&] { cache.put(cache.get(buffer)); });
	}
	assert_int_equal(cache.stats().regions, 1);
	assert_int_equal(pins.live(), 1);
	assert_true(cache.fresh(buffer));
}
