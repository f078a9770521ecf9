// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What everything but a hit costs: misses, unmaps, memory and idling.
#include <malloc.h>
#include <sys/resource.h>

#include "bare_userfaultfd.hpp"
#include "pinners.hpp"
#include "tests/support/process.hpp"
#include "util/thread.hpp"
#include "workload.hpp"

namespace bench {
namespace {

using test::page;

// Our own share of a miss and its put, at random places among so many regions.
double miss(size_t regions)
{
	constexpr size_t batch = 16;
	const Arena arena(4 * regions * page);
	Ours ours({});
	std::mt19937 random(1);
	std::vector<char *> gaps;
	for (size_t i = 0; i < regions; i++)
		gaps.push_back(arena.start + 4 * i * page);
	std::shuffle(gaps.begin(), gaps.end(), random);
	for (char *gap : gaps)
		use(ours, gap + 2 * page, page);
	std::shuffle(gaps.begin(), gaps.end(), random);

	std::vector<double> times(500);
	size_t next = 0;
	for (double &time : times) {
		const std::span chosen(&gaps[next++ * batch % (regions - batch)], batch);
		time = nanoseconds([&] {
			       for (char *gap : chosen)
				       use(ours, gap, page);
		       }) /
		       batch;
		for (char *gap : chosen)
			ours.invalidate(gap, page);
	}
	REQUIRE(ours.stats().misses == regions + times.size() * batch);
	return quantile(times, 0.5);
}

double uncached_pin()
{
	const auto device = test::open_device();
	const test::Buffer buffer(page);
	return each_of(100, 50, [&] {
		for (int i = 0; i < 100; i++)
			REQUIRE(device->dereg(device->reg(buffer.addr(), page, test::local)) == 0);
	});
}

// Map 4 KiB, touch it, call meanwhile, unmap. A round is long enough to take in the reaper's work.
template <typename Meanwhile> double cycle(Meanwhile &&meanwhile)
{
	constexpr size_t cycles = 2000;
	return each_of(cycles, 5, [&] {
		for (size_t i = 0; i < cycles; i++) {
			const Arena buffer(page);
			*buffer.start = 1;
			meanwhile(buffer.start);
		}
	});
}

template <typename Contender> double cached_cycle()
{
	Contender contender({.flags = 0});
	return cycle([&](char *addr) { use(contender, addr, page); });
}

template <typename Contender> double bytes_per_region(const Shape &shape)
{
	const Workload workload(shape);
	Contender contender(workload.setup());
	malloc_trim(0);
	const size_t before = test::resident_bytes();
	workload.fill(contender);
	return static_cast<double>(test::resident_bytes() - before) /
	       static_cast<double>(shape.regions);
}

// How often any thread of ours runs in a quarter of a second, with a warm cache.
double idle_wakeups()
{
	const Workload workload({1000});
	Ours ours({.flags = 0});
	workload.fill(ours);
	const auto others_switches = [] {
		rusage all{}, mine{};
		getrusage(RUSAGE_SELF, &all);
		getrusage(RUSAGE_THREAD, &mine);
		return all.ru_nvcsw - mine.ru_nvcsw;
	};
	std::this_thread::sleep_for(std::chrono::milliseconds(50));
	const long before = others_switches();
	std::this_thread::sleep_for(std::chrono::milliseconds(250));
	return static_cast<double>(others_switches() - before);
}

// A get and put of 64 KiB under that monitor, or a bare pin of it if there is none.
double use_64_kib(const char *monitor)
{
	const test::Setting named("VEXT_MONITOR", monitor);
	const test::Buffer buffer(64 << 10);
	const auto time = [&](auto &&pinner) {
		return each_of(1000, 25, [&] {
			for (int i = 0; i < 1000; i++)
				pinner.use(buffer.addr(), buffer.length());
		});
	};
	return monitor ? time(Cached<Ours>()) : time(Uncached());
}

const bool added = [] {
	if (!test::notify_ops().probe_monitor(VEXT_MONITOR_PAGEMAP)) {
		add("hit-pagemap/ours", [] { return use_64_kib("pagemap"); });
		add("hit-pagemap/pin", [] { return use_64_kib(nullptr); });
	}
	add("miss-100/ours", [] { return miss(100); });
	add("miss-100000/ours", [] { return miss(100000); });
	add("miss-pin/floor", uncached_pin);
	add("miss-signals/floor", [] {
		return each_of(100, 50, [] {
			for (int i = 0; i < 100; i++)
				const vext::DeferSignals deferred;
		});
	});
	add("cycle/plain", [] { return cycle([](char *) {}); });
	add("cycle/floor", [] {
		BareUserfaultfd uffd;
		return cycle([&](char *addr) { uffd.follow(addr, page); });
	});
	add("cycle/ours", cached_cycle<Ours>);
	add("cycle/ucx", cached_cycle<Ucx>);
	for (const unsigned order : {0, 8}) {
		const std::string name = order ? "memory-large" : "memory";
		add(name + "/ours", [=] { return bytes_per_region<Ours>({100000, order, order}); });
		add(name + "/ucx", [=] { return bytes_per_region<Ucx>({100000, order, order}); });
	}
	return add("idle/ours", idle_wakeups);
}();

} // namespace
} // namespace bench
