// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Under the module: what other activity in the address space costs those who ask for events.
#include <sys/syscall.h>

#include <array>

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
