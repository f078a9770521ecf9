// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// 100,000 watches.
#include <algorithm>
#include <atomic>
#include <cstdio>

#include "device.hpp"

using namespace test;

static constexpr size_t many = 100'000;

// The least that it takes to fire, read, unregister and register again some watch. Other load can
// only add to a time, so the least of many is steady.
static std::chrono::duration<double> cost_of_a_cycle(const Device &device, const Pages &pages)
{
	auto least = std::chrono::steady_clock::duration::max();
	for (size_t round = 0; round < 200; round++) {
		// Far from either end of a list, whether it is sorted by address or by age.
		const size_t index = pages.count() / 4 + round * pages.count() / 400;
		const auto start = std::chrono::steady_clock::now();
		pages.discard(index);
		REQUIRE(device.next().user_cookie_counter == index);
		REQUIRE(device.unwatch(index) == 0);
		REQUIRE(device.watch(pages.at(index), page, index) == 0);
		least = std::min(least, std::chrono::steady_clock::now() - start);
	}
	return least;
}

USER_TEST(a_thousand_times_the_watches_cost_about_the_same)
{
	const Device device;
	const Pages few(many / 1000), pages(many);
	watch_each_page(device, few);
	const auto among_few = cost_of_a_cycle(device, few);
	for (size_t i = 0; i < few.count(); i++)
		REQUIRE(device.unwatch(i) == 0);

	watch_each_page(device, pages);
	const double ratio = cost_of_a_cycle(device, pages) / among_few;
	std::printf("a cycle among %zu watches costs %.2f times one among %zu\n", many, ratio,
		    few.count());
	// Logarithmic growth gives at most 2.5, and a walk over the watches far more than this.
	REQUIRE(ratio < 20);
}

USER_TEST(one_change_fires_every_watch_once_and_exit_cleans_up)
{
	Device device;
	const Pages pages(many);
	watch_each_page(device, pages);
	pages.discard();
	REQUIRE(device.counter() == many);
	auto cookies = device.drain_cookies();
	std::sort(cookies.begin(), cookies.end());
	REQUIRE(cookies.size() == many);
	for (size_t i = 0; i < many; i++)
		REQUIRE(cookies[i] == i);

	pages.discard();
	_exit(0);
}

USER_TEST(close_does_not_wait_out_an_invalidation_for_each_watch)
{
	Device device;
	const Pages pages(many);
	watch_each_page(device, pages);

	const Device witness;
	REQUIRE(witness.watch(pages.at(0), page, 1) == 0);
	const auto discarder = keep_discarding(pages);
	REQUIRE(eventually([&] { return !witness.quiet(); }));

	// Each discard visits every watch, so one for each removal would be as good as a hang.
	std::atomic<bool> closed = false;
	const std::jthread closer([&] {
		device.close();
		closed = true;
	});
	REQUIRE(eventually([&] { return closed.load(); }));
}
