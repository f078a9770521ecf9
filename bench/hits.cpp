// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Hits: nanoseconds for a get and its put.
#include "bare_userfaultfd.hpp"
#include "workload.hpp"

namespace bench {
namespace {

constexpr size_t rounds = 48;

template <typename Contender> double time_hits(const Workload &workload, Contender &contender)
{
	size_t position = 0;
	return each_of(Workload::round, rounds, [&] { workload.play(contender, position); });
}

template <typename Contender> double one_thread(const Shape &shape, uint32_t flags = Setup().flags)
{
	const Workload workload(shape);
	Setup setup = workload.setup();
	setup.flags = flags | VEXT_MR_CACHE_KEEP_KEYS;
	Contender contender(setup);
	workload.fill(contender);
	const double time = time_hits(workload, contender);
	REQUIRE(contender.misses() <= shape.regions);
	return time;
}

// With default settings, in which an ordinary hit would ask the probe.
double in_pools(const Shape &shape)
{
	const Workload workload(shape);
	Ours ours({.flags = 0});
	workload.add_as_pools(ours);
	const double time = time_hits(workload, ours);
	REQUIRE(ours.misses() == 0);
	return time;
}

// For each slice, behind the probe.
double in_batch()
{
	std::array<vext_mr_slice, 16> slices{};
	const Arena arena(2 * slices.size() * test::page);
	for (size_t i = 0; i < slices.size(); i++)
		slices[i] = {arena.start + 2 * i * test::page, test::page, 0, test::local, 0};
	Ours ours({.flags = 0});
	const double time = each_of(Workload::round, rounds, [&] {
		for (size_t i = 0; i < Workload::round; i += slices.size())
			ours.use_many(slices);
	});
	REQUIRE(ours.misses() == slices.size());
	return time;
}

// What each of two threads sees while the other is hitting too.
template <typename Contender> double two_threads(bool same_region)
{
	const Arena arena(4 * test::page);
	// Off this thread's stack, whose cache lines it writes with every call.
	struct alignas(4096) Shared {
		Contender contender;
		alignas(2048) std::atomic<size_t> laps{0};
	};
	const std::unique_ptr<Shared> shared(new Shared{
		Contender({.base = arena.start, .slot_shift = 12, .slots = 4 * test::page >> 12})});
	const auto hit = [&contender = shared->contender](char *addr) {
		for (size_t i = 0; i < Workload::round; i++)
			benchmark::DoNotOptimize(use(contender, addr, 4096));
	};
	const std::jthread other([&, hit](const std::stop_token &stop) {
		const auto own_hit = hit;
		for (; !stop.stop_requested(); shared->laps++)
			own_hit(arena.start + (same_region ? 0 : 2 * test::page));
	});
	while (shared->laps < 2)
		hit(arena.start);
	return each_of(Workload::round, rounds, [&] { hit(arena.start); });
}

// The 99th percentile of single hits, less what it takes to read the clock.
double tail(uint32_t flags, bool disturbed)
{
	const Workload workload({1000});
	Ours ours({.flags = flags});
	workload.fill(ours);
	test::Buffer buffer(test::page);
	std::atomic<size_t> cycles{0};
	const std::jthread other([&](const std::stop_token &stop) {
		for (; disturbed && !stop.stop_requested(); cycles++) {
			use(ours, buffer.addr(), test::page);
			buffer.remap();
		}
	});
	REQUIRE(test::eventually([&] { return !disturbed || cycles > 10; }));

	std::vector<double> times(flags ? 2000000 : 200000), clock(10000);
	size_t position = 0;
	for (double &time : times)
		time = nanoseconds([&] { workload.play(ours, position, 1); });
	for (double &time : clock)
		time = nanoseconds([] {});
	return quantile(times, 0.99) - quantile(clock, 0.5);
}

double bare_probe()
{
	const Arena arena(test::page);
	BareUserfaultfd uffd;
	uffd.follow(arena.start, test::page);
	return each_of(Workload::round, rounds, [&] {
		for (size_t i = 0; i < Workload::round; i++)
			uffd.probe(arena.start, test::page);
	});
}

const bool added = [] {
	const std::pair<std::string, Shape> shapes[] = {
		{"1", {1}},
		{"1000", {1000}},
		{"100000", {100000}},
		{"remote", {1000, 0, 0, false, test::remote_read}},
		{"part", {1000, 8, 8, true}},
		{"mixed", {19 * 8, 0, 18}},
		{"mixed-part", {19 * 8, 0, 18, true}}};
	for (const auto &each : shapes) {
		const Shape shape = each.second;
		add("hit-" + each.first + "/ours", [=] { return one_thread<Ours>(shape); });
		add("hit-" + each.first + "/ucx", [=] { return one_thread<Ucx>(shape); });
		add("hit-" + each.first + "/floor", [=] { return one_thread<Floor>(shape); });
	}
	for (const size_t pools : {1, 8}) {
		const std::string name = "hit-pools-" + std::to_string(pools);
		const Shape shape{pools, 16, 16, true};
		add(name + "/ours", [=] { return in_pools(shape); });
		add(name + "/ucx", [=] { return one_thread<Ucx>(shape); });
		add(name + "/floor", [=] { return one_thread<Floor>(shape); });
	}
	add("hit-batch/ours", in_batch);
	for (const bool same : {true, false}) {
		const std::string name = same ? "hit-threads-same" : "hit-threads-apart";
		add(name + "/ours", [=] { return two_threads<Ours>(same); });
		add(name + "/ucx", [=] { return two_threads<Ucx>(same); });
		add(name + "/floor", [=] { return two_threads<Floor>(same); });
	}
	add("hit-probed/ours", [] { return one_thread<Ours>({1}, 0); });
	add("hit-probed/floor", bare_probe);
	for (const uint32_t flags : {Setup().flags, 0U}) {
		const std::string name = flags ? "p99" : "p99-probed";
		add(name + "/ours", [=] { return tail(flags, true); });
		add(name + "/quiet", [=] { return tail(flags, false); });
	}
	return true;
}();

} // namespace
} // namespace bench
