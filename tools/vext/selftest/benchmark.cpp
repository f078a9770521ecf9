// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "benchmark.hpp"

#include <algorithm>
#include <array>

#include "tools/vext/files.hpp"
#include "tools/vext/pins/test_memory.hpp"
#include "util/mapping.hpp"

namespace vext::tool {
namespace {

using Clock = std::chrono::steady_clock;
using Nanoseconds = std::optional<uint64_t>;
using namespace std::chrono_literals;

constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE;

// Times it in batches that are long enough to hide the cost of the clock.
template <typename Body> uint64_t median_time(const Body &operation)
{
	const auto time_batch = [&](uint64_t size) {
		const auto start = Clock::now();
		for (uint64_t i = 0; i < size; i++)
			operation();
		return std::chrono::nanoseconds(Clock::now() - start);
	};
	// The first run pays for page faults and lazy starts.
	operation();
	uint64_t size = 1;
	while (time_batch(size) < 2ms)
		size *= 2;
	std::array<uint64_t, 15> times{};
	for (uint64_t &time : times)
		time = static_cast<uint64_t>(time_batch(size).count()) / size;
	std::sort(times.begin(), times.end());
	return times[times.size() / 2];
}

void get_and_put(const OpenTarget &open, Range buffer)
{
	const vext_mr *mr =
		open.ops.get(open.cache.get(), buffer.addr(), buffer.length(), access, 0);
	if (!mr)
		throw PinError("a get failed", errno);
	open.ops.put(open.cache.get(), mr);
}

Nanoseconds time_registration(const OpenTarget &open, Range buffer)
{
	return median_time([&] {
		ibv_mr *mr = open.pinner->reg(buffer.addr(), buffer.length(), access);
		if (!mr)
			throw PinError("cannot register", errno);
		if (const int error = open.pinner->dereg(mr))
			throw PinError("cannot deregister", error);
	});
}

// None unless most of the gets are of the kind that the counter counts.
template <typename Body>
Nanoseconds time_gets(const Cache &cache, uint64_t vext_mr_cache_stats::*counter,
		      const Body &operation)
{
	const auto gets = [](const vext_mr_cache_stats &stats) {
		return stats.hits + stats.misses + stats.bypasses;
	};
	const vext_mr_cache_stats before = stats_of(cache);
	const uint64_t time = median_time(operation);
	const vext_mr_cache_stats after = stats_of(cache);
	const bool mostly = 2 * (after.*counter - before.*counter) > gets(after) - gets(before);
	return mostly ? Nanoseconds(time) : std::nullopt;
}

Nanoseconds time_hit(const OpenTarget &open, Range buffer)
{
	return time_gets(open.cache, &vext_mr_cache_stats::hits,
			 [&] { get_and_put(open, buffer); });
}

// It includes ending the entry, as the plain registration includes its deregistration.
Nanoseconds time_miss(const OpenTarget &open, Range buffer)
{
	return time_gets(open.cache, &vext_mr_cache_stats::misses, [&] {
		get_and_put(open, buffer);
		open.ops.flush(open.cache.get());
	});
}

struct Operation {
	const char *name;
	Nanoseconds (*time)(const OpenTarget &open, Range buffer);
};

constexpr std::array<Operation, 3> operations{
	{{"register", time_registration}, {"hit", time_hit}, {"miss", time_miss}}};
// The largest is cached within the usual 8 MiB of locked memory.
constexpr std::array<size_t, 3> sizes{4 << 10, 64 << 10, 1 << 20};

// An answer for each operation: its time, or an empty text.
std::vector<Answer> time_operations(Workers &workers, const Target &target, size_t size)
{
	return workers.run(operations.size(), [&](size_t first, const Workers::Reply &reply) {
		auto memory = Mapping::create(size);
		if (!memory)
			throw PinError("cannot map a buffer", memory.error().code);
		stamp(memory->addr(), size);
		const OpenTarget open(target);
		for (size_t i = first; i < operations.size(); i++) {
			const Nanoseconds time =
				operations[i].time(open, Range::of(memory->addr(), size));
			reply(time ? std::to_string(*time) : "");
		}
	});
}

} // namespace

std::vector<Timing> run_benchmark(Workers &workers, const Target &target)
{
	std::vector<Timing> timings;
	for (const size_t size : sizes) {
		const auto answers = time_operations(workers, target, size);
		for (size_t i = 0; i < operations.size(); i++) {
			const Answer &answer = answers[i];
			timings.push_back({size, operations[i].name,
					   answer.failed ? std::nullopt : parse_number(answer.text),
					   answer.failed ? answer.text : ""});
		}
	}
	return timings;
}

} // namespace vext::tool
