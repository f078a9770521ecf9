// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Threads that share out a number of operations, under a watchdog.
#pragma once

#include <random>
#include <thread>
#include <vector>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

namespace test {

using Random = std::mt19937;

// Calls step(thread, random) so many times in all. It aborts if no step ends for a long time, and
// requires that memory stays flat after the first quarter.
inline void run_crew(size_t threads, size_t steps,
		     const std::function<void(size_t, Random &)> &step)
{
	// Relaxed, so that they hide no race from ThreadSanitizer.
	constexpr auto relaxed = std::memory_order_relaxed;
	std::atomic<size_t> begun{0}, ended{0};
	const unsigned first_seed = seed();
	std::vector<std::jthread> crew;
	crew.reserve(threads);
	for (size_t thread = 0; thread < threads; thread++)
		crew.emplace_back([&, thread] {
			Random random(first_seed * 1000 + static_cast<unsigned>(thread));
			for (; begun.fetch_add(1, relaxed) < steps; ended.fetch_add(1, relaxed))
				step(thread, random);
		});

	size_t warm = 0;
	for (size_t seen = 0; seen < steps; seen = ended.load(relaxed)) {
		if (!warm && seen >= steps / 4)
			warm = resident_bytes();
		std::this_thread::sleep_for(std::chrono::milliseconds(20));
		REQUIRE(eventually([&] { return ended.load(relaxed) > seen; }));
	}
	const size_t now = resident_bytes();
	std::printf("%zu operations; resident KiB: %zu after a quarter, %zu at the end\n", steps,
		    warm >> 10, now >> 10);
	// A sanitizer holds on to freed memory.
	REQUIRE(sanitized || !warm || now < warm + 8 * mebibyte);
}

inline void report(Cache &cache)
{
	const auto stats = cache.stats();
	std::cout << stats.hits << " hits, " << stats.misses << " misses, " << stats.bypasses
		  << " bypasses, " << stats.invalidations << " invalidations, " << stats.evictions
		  << " evictions" << std::endl;
}

} // namespace test
