// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The cap on the watches over one page.
#include <algorithm>
#include <map>
#include <random>
#include <span>

#include "device.hpp"

using namespace test;

static constexpr const char *depth_path = "/sys/module/ummunotify/parameters/max_page_watches";

USER_TEST(the_depth_is_capped_across_the_descriptors_of_one_address_space)
{
	const Pages pages(2);
	Device first;
	const Device second;
	for (uint64_t cookie = 0; cookie < 1024; cookie++)
		REQUIRE((cookie % 2 ? second : first).watch(pages.at(0) + cookie, 1, cookie) == 0);
	REQUIRE(first.watch(pages, 2000) == ENOSPC && second.watch(pages, 2000) == ENOSPC);
	REQUIRE(second.watch(pages.at(1), page, 2000) == 0);
	in_child([&] { REQUIRE(Device().watch(pages, 1) == 0); });

	first.close();
	REQUIRE(second.watch(pages, 2001) == 0);
}

USER_TEST(windows_small_buffers_and_a_watch_over_them_all_fit)
{
	constexpr size_t window = 1 << 20;
	const Device device;
	const Pages pages(2000);
	uint64_t cookie = 0;
	for (size_t i = 0; i * page + window < pages.bytes(); i++)
		REQUIRE(device.watch(pages.at(i) + 1, window, cookie++) == 0);
	for (size_t offset = 0; offset < page; offset += 64)
		REQUIRE(device.watch(pages.at(1000) + offset, 64, cookie++) == 0);
	REQUIRE(device.watch(pages, cookie) == 0);
}

TEST(a_watch_on_sixteen_others_is_charged_to_its_user_by_the_page)
{
	const kernel::Setting cap("/sys/module/ummunotify/parameters/max_user_deep_pages", "10");
	as_user([] {
		const Pages pages(20);
		const auto stack = [&](const Device &device) {
			for (uint64_t cookie = 0; cookie < 16; cookie++)
				REQUIRE(device.watch(pages.at(0), 12 * page, cookie) == 0);
		};
		const Device device;
		stack(device);
		REQUIRE(device.watch(pages.at(0), 11 * page, 16) == ENOSPC);
		REQUIRE(device.watch(pages.at(11), 7 * page, 16) == 0);
		REQUIRE(device.watch(pages.at(0), 3 * page, 16) == EINVAL);
		REQUIRE(device.watch(pages.at(0) + 1, 3 * page, 17) == ENOSPC);
		REQUIRE(device.watch(pages.at(0), 3 * page, 17) == 0);
		in_child([&] {
			const Device own;
			stack(own);
			REQUIRE(own.watch(pages.at(0), 1, 16) == ENOSPC);
		});

		REQUIRE(device.watch(pages.at(12), 8 * page, 18) == 0);
		REQUIRE(device.unwatch(16) == 0);
		REQUIRE(device.watch(pages.at(0), 8 * page, 16) == ENOSPC);
		REQUIRE(device.watch(pages.at(0), 7 * page, 16) == 0);
	});
}

TEST(a_lowered_cap_refuses_only_where_it_is_reached)
{
	const Device device;
	const Pages pages(2);
	for (uint64_t cookie = 0; cookie < 5; cookie++)
		assert_int_equal(device.watch(pages.at(0), page, cookie), 0);
	const kernel::Setting cap(depth_path, "1");
	assert_int_equal(device.watch(pages.at(0), page, 5), ENOSPC);
	assert_int_equal(device.watch(pages.at(1), page, 5), 0);
	assert_int_equal(device.watch(pages.at(1), page, 6), ENOSPC);
}

TEST(random_watches_are_refused_exactly_when_a_page_is_full)
{
	const kernel::Setting cap(depth_path, "6");
	as_user([] {
		const Device device;
		const Pages pages(200);
		std::vector<int> depths(pages.count());
		std::map<uint64_t, std::span<int>> watches;
		std::mt19937 random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp): to be repeatable
		int refusals = 0;
		for (int round = 0; round < 10'000; round++) {
			const uint64_t cookie = random() % 400;
			if (const auto old = watches.extract(cookie)) {
				REQUIRE(device.unwatch(cookie) == 0);
				for (int &depth : old.mapped())
					depth--;
				continue;
			}
			const size_t start = random() % 360 * page / 2;
			const size_t length = (1 + random() % 20) * page / 2;
			const std::span under(&depths[start / page],
					      (start + length - 1) / page - start / page + 1);
			const bool full = *std::max_element(under.begin(), under.end()) == 6;
			REQUIRE(device.watch(pages.at(0) + start, length, cookie) ==
				(full ? ENOSPC : 0));
			refusals += full;
			if (full)
				continue;
			watches.emplace(cookie, under);
			for (int &depth : under)
				depth++;
		}
		REQUIRE(refusals > 1000 && !watches.empty());
	});
}
