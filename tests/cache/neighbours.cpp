// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Under the module: what other activity in the address space costs those who ask for events.
#include <sys/syscall.h>

#include <array>
#include <thread>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

TEST(reading_events_ends_although_fired_watches_keep_firing)
{
	constexpr size_t count = 200;
	assert_int_equal(monitor(), VEXT_MONITOR_UMMUNOTIFY);
	const auto &ops = notify_ops();
	vext_mmu_channel *channel = ops.create_channel(nullptr);
	const Buffer buffer(count * page);
	for (size_t i = 0; i < count; i++)
		assert_non_null(ops.watch(channel, buffer.addr(i), page, i, nullptr));
	const auto discard = [&] { REQUIRE(!madvise(buffer.addr(), count * page, MADV_DONTNEED)); };

	discard();
	const uint64_t on_entry = *channel->generation;
	std::array<vext_mmu_event, count + 1> events{};
	size_t stored = events.size(), reads = 0;
	uint64_t seen = 0;
	intercept_system_calls(
		{SYS_read},
		[&](long) {
			if (++reads < 2 * count)
				discard();
			return 0;
		},
		[&] {
			REQUIRE(!ops.read_events(channel, events.data(), sizeof(events[0]), &stored,
						 &seen));
		});

	assert_in_range(reads, 1, count + 1);
	assert_int_equal(stored, count);
	assert_int_equal(seen, on_entry);
	assert_int_equal(ops.destroy_channel(channel), 0);
}

namespace {

constexpr size_t length = 65536;
// The kernel widens the event of a split only in a mapping that has room for a huge page there.
constexpr size_t area_length = 2 * mebibyte;

void map_over(char *addr)
{
	REQUIRE(mmap(addr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		     -1, 0) == addr);
}

} // namespace

TEST(an_entry_outlives_changes_to_its_neighbour)
{
	const std::function<void(char *)> changes[] = {
		[](char *addr) { REQUIRE(!munmap(addr, length)); },
		[](char *addr) { REQUIRE(!mprotect(addr, length, PROT_READ)); }, map_over};
	for (const auto &change : changes) {
		Pins pins;
		Cache cache(pins);
		const Buffer area(area_length);
		assert_true(cache.fresh(area.addr(), length));
		change(area.addr() + length);
		assert_true(cache.fresh(area.addr(), length));
		assert_int_equal(cache.stats().hits, 1);

		assert_int_equal(madvise(area.addr(5), page, MADV_DONTNEED), 0);
		assert_true(cache.fresh(area.addr(), length));
		assert_int_equal(cache.stats().hits, 1);
	}
}

TEST(a_discard_is_not_lost_among_a_neighbours_events)
{
	admit_everything();
	Pins pins;
	Cache cache(pins);
	const Buffer area(area_length);
	const std::jthread neighbour([&](const std::stop_token &stop) {
		while (!stop.stop_requested()) {
			map_over(area.addr() + length);
			std::this_thread::sleep_for(std::chrono::microseconds(500));
		}
	});
	for (size_t round = 0; round < 300; round++) {
		if (round % 3 == 0)
			REQUIRE(!madvise(area.addr(round % (length / page)), page, MADV_DONTNEED));
		REQUIRE(cache.fresh(area.addr(), length));
	}
	REQUIRE(cache.stats().hits > 0);
}
