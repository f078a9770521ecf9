// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An allocator that discards watched memory, with its lock held, inside every allocation and free.
#include <array>
#include <mutex>

#include "allocator.hpp"
#include "tests/races/crew.hpp"

using namespace test;

TEST(an_allocator_that_unmaps_watched_memory_causes_no_hang)
{
	admit_everything();
	static const Buffer arena;
	static std::mutex allocator_lock;
	Pins pins;
	Cache keeps_the_arena_watched(pins);
	assert_true(keeps_the_arena_watched.fresh(arena));
	allocator_hook = [](bool) {
		const std::lock_guard guard(allocator_lock);
		return madvise(arena.addr(1), page, MADV_DONTNEED) == 0;
	};

	std::array<Buffer, 3> buffers;
	{
		Cache cache(pins, {.max_regions = 2});
		run_crew(buffers.size(), operations(4000), [&](size_t thread, Random &random) {
			keeps_the_arena_watched.put(keeps_the_arena_watched.get(arena));
			REQUIRE(cache.fresh(buffers[thread]));
			if (random() % 2)
				buffers[thread].remap();
			if (random() % 50 == 0)
				REQUIRE(Cache(pins).fresh(buffers[thread]) &&
					!cache_ops().flush(cache));
		});
	}
	// The monitor stops under that allocator too.
	assert_int_equal(keeps_the_arena_watched.close(), 0);
	allocator_hook = nullptr;
}

TEST(a_warm_hit_allocates_nothing)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	cache.put(cache.get(buffer));
	allocator_hook = [](bool) -> bool { die("allocated", __FILE__, __LINE__); };
	cache.put(cache.get(buffer));
	cache.put(cache.get(buffer.addr(2), 8));
	allocator_hook = nullptr;
	assert_int_equal(cache.stats().hits, 2);
}

TEST(no_thread_allocates_to_watch_unwatch_or_deliver_an_event)
{
	const auto &ops = notify_ops();
	monitor();
	vext_mmu_channel *channel = ops.create_channel(nullptr);
	constexpr size_t count = 600;
	const Buffer buffer(2 * count * page);
	std::array<vext_mmu_watch *, count> watches{};

	allocator_hook = [](bool) -> bool { die("allocated", __FILE__, __LINE__); };
	for (size_t i = 0; i < count; i++)
		watches[i] = ops.watch(channel, buffer.addr(2 * i), page, i, nullptr);
	for (size_t i = 0; i < count; i++)
		REQUIRE(munmap(buffer.addr(2 * i + i % 2), page) == 0);
	for (vext_mmu_watch *watch : watches)
		REQUIRE(ops.unwatch(channel, watch) == 0);
	allocator_hook = nullptr;
	assert_int_equal(ops.destroy_channel(channel), 0);
}
