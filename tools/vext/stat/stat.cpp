// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext stat: the caches of a running process, in the style of vmstat.
#include <sys/resource.h>

#include <cstdio>
#include <thread>

#include "report.hpp"
#include "tools/vext/subcommands.hpp"

namespace vext::tool {
namespace {

using Clock = std::chrono::steady_clock;

// We hold a descriptor for each cache, and the process may have raised its own limit.
void allow_many_descriptors()
{
	rlimit limit{};
	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

int status_of(const std::vector<Sample> &samples)
{
	int status = exit_ok;
	for (const Sample &sample : samples) {
		if (sample.state == Sample::State::unreadable)
			return exit_problem;
		if (sample.state != Sample::State::answered)
			status = exit_no_answer;
	}
	return status;
}

} // namespace

int stat_command(const StatOptions &options, bool json)
{
	allow_many_descriptors();
	Process process(options.pid);
	StatReport report(process, json);
	std::optional<int> status;
	uint64_t count = options.interval ? options.count : 1;
	const auto interval = options.interval.value_or(std::chrono::nanoseconds(0));
	for (auto due = Clock::now(); count--; due = std::max(due + interval, Clock::now())) {
		std::this_thread::sleep_until(due);
		const std::vector<Sample> samples = sample_caches(process, options.timeout);
		const std::vector<AdapterSample> adapters = sample_adapters(process);
		const bool any = !samples.empty() || !adapters.empty();
		if (!any && (!options.interval || process.state() == Process::State::gone))
			break;
		report.print(samples, adapters);
		if (std::fflush(stdout))
			return exit_problem;
		if (any)
			status = status_of(samples);
	}
	if (status)
		return *status;
	const bool gone = process.state() == Process::State::gone;
	throw Failure(exit_not_found, "process " + std::to_string(process.pid()) +
					      (gone ? " has ended" : " has no cache open"));
}

} // namespace vext::tool
