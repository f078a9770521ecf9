// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Races between threads, judged by real transfers.
#include <array>
#include <deque>
#include <latch>
#include <mutex>

#include "crew.hpp"

using namespace test;

namespace {

// The kernel chooses, so that one thread gets the address that another has just unmapped.
char *map_anywhere(size_t length)
{
	void *addr =
		mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(addr != MAP_FAILED);
	return static_cast<char *>(addr);
}

// Catches a deregistration under a holder at once, where a transfer would be too slow to.
class Holds {
public:
	explicit Holds(Pins &pins)
	{
		pins.before_dereg = [this](ibv_mr *mr) {
			REQUIRE(of(mr).load(std::memory_order_relaxed) == 0);
			return 0;
		};
	}

	// Returns the count before.
	int add(const vext_mr *mr, int change)
	{
		REQUIRE(mr->mr->addr == mr->addr && mr->mr->lkey == mr->lkey);
		return of(mr->mr).fetch_add(change, std::memory_order_relaxed);
	}

private:
	std::atomic<int> &of(const ibv_mr *mr) { return counts_.at(mr->handle); }

	std::vector<std::atomic<int>> counts_ = std::vector<std::atomic<int>>(1 << 16);
};

} // namespace

// Each thread walks through its own rows of one heap, and purges them as an allocator does, while
// its neighbours merge with its entries and register ahead into its pages.
TEST(walks_beside_a_purging_allocator_are_never_stale)
{
	admit_everything();
	constexpr size_t threads = 4, row = 8, rows = 16;
	Pins pins;
	Cache cache(pins);
	const Buffer heap(rows * row * page);
	run_crew(threads, operations(6000), [&](size_t thread, Random &random) {
		char *const start =
			heap.addr((random() % (rows / threads) * threads + thread) * row);
		for (size_t first = 0; first + 1 < row; first++)
			REQUIRE(cache.fresh(start + first * page, (1 + random() % 2) * page));
		// A discard ends registering ahead in its mapping, and a replacement does not.
		char *const victim = start + random() % row * page;
		if (random() % 64 == 0)
			REQUIRE(madvise(victim, page, MADV_DONTNEED) == 0);
		else if (random() % 2)
			REQUIRE(mmap(start, row * page, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1,
				     0) == start);
	});
	report(cache);
	assert_true(cache.stats().merges > 0 && cache.stats().invalidations > 0);
}

TEST(threads_that_reuse_each_others_addresses_are_never_stale)
{
	admit_everything();
	Pins pins;
	Cache cache(pins, {.max_regions = 64});
	run_crew(4, operations(60000), [&](size_t, Random &random) {
		const size_t length = (1 + random() % 2) * page;
		char *addr = map_anywhere(length);
		REQUIRE(cache.fresh(addr, length));
		switch (random() % 8) {
		case 0:
			REQUIRE(madvise(addr, page, MADV_DONTNEED) == 0);
			REQUIRE(cache.fresh(addr, length));
			break;
		case 1:
			REQUIRE(mmap(addr, page, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == addr);
			[[fallthrough]];
		case 2:
			REQUIRE(cache.fresh(addr, length));
		}
		REQUIRE(munmap(addr, length) == 0);
	});
	report(cache);
	assert_true(cache.stats().invalidations > 0);
}

TEST(caches_opening_and_closing_do_not_blind_the_others)
{
	admit_everything();
	Pins pins;
	const Setting shared_limit("VEXT_MR_CACHE_MAX_REGIONS", "4");
	run_crew(3, operations(4000), [&](size_t, Random &random) {
		Cache cache(pins, {.name = random() % 2 ? "shared" : nullptr});
		for (int i = 0; i < 3; i++) {
			char *addr = map_anywhere(page);
			REQUIRE(cache.fresh(addr, page) && cache.fresh(addr, page, remote_read));
			REQUIRE(munmap(addr, page) == 0);
		}
	});
	assert_true(eventually([] { return count_library_threads() == 0; }));
}

TEST(handles_pass_between_threads_and_outlive_their_getters)
{
	admit_everything();
	Pins pins;
	Holds holds(pins);
	Cache cache(pins, {.max_regions = 6});
	const Buffer buffer(8 * page);
	std::mutex lock;
	std::deque<const vext_mr *> handed;
	const auto hand_over = [&](size_t index) {
		const vext_mr *mr = cache.get(buffer.addr(index), page);
		holds.add(mr, 1);
		const std::lock_guard guard(lock);
		handed.push_back(mr);
	};
	const auto finish = [&](size_t leave, bool revoke) {
		std::unique_lock guard(lock);
		if (handed.size() <= leave)
			return;
		const vext_mr *mr = handed.front();
		handed.pop_front();
		guard.unlock();
		REQUIRE(moves_current_bytes(*pins.device, mr->lkey, mr->addr, page));
		holds.add(mr, -1);
		const int error = (revoke ? cache_ops().revoke : cache_ops().put)(cache, mr);
		REQUIRE(!error || (revoke && error == EINPROGRESS));
	};

	run_crew(4, operations(80000), [&](size_t, Random &random) {
		const size_t index = random() % 8;
		if (random() % 50)
			hand_over(index);
		else
			std::thread(hand_over, index).join();
		finish(4, random() % 20 == 0);
	});
	while (!handed.empty())
		finish(0, false);
	report(cache);
	assert_int_equal(cache.stats().idle_bytes, pins.bytes - cache.stats().dead_bytes);
}

TEST(evict_invalidate_revoke_flush_and_close_race_with_hits)
{
	admit_everything();
	constexpr size_t pages = 6, burst = 100;
	const auto &ops = cache_ops();
	for (const unsigned flags : {0U, unsigned{VEXT_MR_CACHE_ORDERED_UNMAPS}}) {
		Pins pins;
		Holds holds(pins);
		Cache cache(pins, {.flags = flags, .max_regions = pages + 2});
		const Buffer buffer(4 * pages * page), anchor;
		const vext_mr *keeps_it_open = cache.get(anchor);
		std::atomic<uint64_t> gets{1};

		run_crew(4, operations(flags ? 60000 : 16000), [&](size_t, Random &random) {
			for (size_t i = 0; i < burst; i++) {
				char *addr = buffer.addr(random() % pages);
				const vext_mr *mr = cache.get(addr, 8);
				holds.add(mr, 1);
				REQUIRE(i || moves_current_bytes(*pins.device, mr->lkey, addr, 8));
				holds.add(mr, -1);
				cache.put(mr);
			}
			char *addr = buffer.addr(random() % pages);
			const auto choice = random() % 5;
			if (choice == 0)
				cache.put(cache.get(buffer.addr(pages + random() % (3 * pages)),
						    page));
			if (choice == 1) {
				const int error = ops.revoke(cache, cache.get(addr, 8));
				REQUIRE(error == 0 || error == EINPROGRESS);
			}
			REQUIRE(choice != 2 || ops.invalidate(cache, addr, page) == 0);
			REQUIRE(choice != 3 || ops.flush(cache) == 0);
			REQUIRE(choice != 4 || ops.close(cache) == EBUSY);
			gets.fetch_add(burst + (choice < 2), std::memory_order_relaxed);
		});
		report(cache);
		const auto stats = cache.stats();
		assert_int_equal(stats.hits + stats.misses + stats.bypasses, gets);
		assert_true(stats.hits && stats.evictions && stats.invalidations);
		cache.put(keeps_it_open);
	}
}

TEST(close_succeeds_as_soon_as_the_last_put_has_let_go)
{
	admit_everything();
	Pins pins;
	const Buffer buffer;
	run_crew(1, operations(2000), [&](size_t, Random &random) {
		Cache cache(pins);
		vext_mr_cache *raw = cache;
		const bool retired = random() % 2;
		std::latch holding(1);
		const std::jthread holder([&] {
			const vext_mr *mr = cache.get(buffer);
			REQUIRE(!retired || cache_ops().invalidate(raw, buffer.addr(), 1) == 0);
			holding.count_down();
			REQUIRE(cache_ops().put(raw, mr) == 0);
		});
		holding.wait();
		while (cache.close() == EBUSY)
			std::this_thread::yield();
		REQUIRE(pins.live() == 0);
	});
}

TEST(very_many_threads_all_get_their_hits)
{
	// Threads are slow to start in the guest and under a sanitizer.
	const size_t count = std::min<size_t>(operations(1100), 1100);
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	assert_true(cache.fresh(buffer));
	{
		std::latch all_hold(static_cast<ptrdiff_t>(count));
		std::vector<std::jthread> threads(count);
		for (auto &thread : threads)
			thread = std::jthread([&] {
				const vext_mr *mr = cache.get(buffer);
				all_hold.arrive_and_wait();
				cache.put(mr);
			});
	}
	assert_int_equal(cache.stats().hits, count);
	assert_int_equal(cache.stats().idle_bytes, buffer.length());
}

TEST(nobody_shares_an_exclusive_hold)
{
	admit_everything();
	constexpr int alone = 1 << 20;
	Pins pins;
	Holds holds(pins);
	Cache cache(pins, {.flags = VEXT_MR_CACHE_ORDERED_UNMAPS, .max_regions = 6});
	const Buffer buffer(2 * page);
	run_crew(4, operations(200000), [&](size_t, Random &random) {
		char *addr = buffer.addr(random() % 2);
		const bool exclusive = random() % 4 == 0;
		const vext_mr *mr = cache.get(addr, 8, local, exclusive ? VEXT_MR_EXCLUSIVE : 0);
		const int weight = exclusive ? alone : 1, others = holds.add(mr, weight);
		REQUIRE(exclusive ? others == 0 : others < alone);
		if (random() % 16 == 0)
			REQUIRE(moves_current_bytes(*pins.device, mr->lkey, addr, 8));
		if (random() % 200 == 0)
			REQUIRE(cache_ops().invalidate(cache, addr, 1) == 0);
		holds.add(mr, -weight);
		cache.put(mr);
	});
	report(cache);
}
