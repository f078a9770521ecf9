// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Ways to have a buffer pinned for one transfer, all on real pins.
#pragma once

#include "contenders.hpp"
#include "measure.hpp"

namespace bench {

// With no library of ours in between.
class Uncached {
public:
	void use(void *addr, size_t length)
	{
		ibv_mr *mr = pins_.device->reg(addr, length, test::local);
		REQUIRE(mr && pins_.device->dereg(mr) == 0);
	}
	void use_and_invalidate(void *addr, size_t length) { use(addr, length); }

private:
	test::Pins pins_;
};

// With default settings, and no more entries than there can be pins.
template <typename Contender> class Cached {
public:
	void use(void *addr, size_t length) { bench::use(cache_, addr, length); }
	void use_and_invalidate(void *addr, size_t length)
	{
		use(addr, length);
		cache_.invalidate(addr, length);
	}

private:
	test::Pins pins_;
	Contender cache_{{.max_regions = 8192, .flags = 0, .pins = &pins_}};
};

// Nanoseconds for a step, after some time to adapt. It is the mean, as the costs that matter here
// come in rare bursts.
template <typename Step> double mean_time(Step &&step)
{
	const auto run_for = [&](std::chrono::milliseconds time) {
		const auto end = std::chrono::steady_clock::now() + time;
		size_t steps = 0;
		const double total = nanoseconds([&] {
			for (; std::chrono::steady_clock::now() < end; steps++)
				step();
		});
		return total / static_cast<double>(steps);
	};
	// Slow steps get longer.
	if (run_for(std::chrono::milliseconds(50)) > 50e3)
		run_for(std::chrono::milliseconds(150));
	return run_for(std::chrono::milliseconds(150));
}

} // namespace bench
