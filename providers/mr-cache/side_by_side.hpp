// Registering a large pool takes long, and each device does its share alone.
#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <optional>

#include "util/abi.hpp"
#include "util/background_thread.hpp"

namespace vext::cache {

// Not without need, as a service's seccomp filter may punish the call.
inline void move_to(const cpu_set_t &cpus)
{
	cpu_set_t now;
	if (!sched_getaffinity(0, sizeof(now), &now) && !CPU_EQUAL(&now, &cpus))
		sched_setaffinity(0, sizeof(cpus), &cpus);
}

// Calls step for each number below count, until one gives an error, and returns the first such.
// Steps of so many bytes are spread over threads if that is worth starting them, and if they can be
// had. Those run where the caller may, as pinning places pages on their NUMA node.
template <typename Step> int side_by_side(size_t count, size_t bytes_each, Step &&step) noexcept
{
	constexpr size_t worth_a_thread = 1 << 20;
	std::atomic<size_t> next{0};
	std::atomic<int> first_error{0};
	const auto work = [&] {
		for (size_t number = 0; !first_error && (number = next++) < count;)
			if (int none = 0, error = int_call([&] { return step(number); }); error)
				first_error.compare_exchange_strong(none, error);
	};

	cpu_set_t cpus;
	std::array<std::optional<BackgroundThread>, 15> threads;
	if (count > 1 && bytes_each >= worth_a_thread)
		int_call([&] {
			const bool has_cpus = !sched_getaffinity(0, sizeof(cpus), &cpus);
			for (size_t i = 0; i < threads.size() && i + 1 < count && next < count; i++)
				threads[i].emplace("vext-pool", IBV_EXT_THREAD_CALLS_PROGRAM,
						   [&, has_cpus] {
							   if (has_cpus)
								   move_to(cpus);
							   work();
						   });
			return 0;
		});
	work();
	for (auto &thread : threads)
		if (thread)
			thread->wait();
	return first_error;
}

} // namespace vext::cache
