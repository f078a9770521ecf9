// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext stat: the caches of a running process, in the style of vmstat.
#include <sys/resource.h>

#include <charconv>
#include <climits>
#include <cstdio>
#include <thread>

#include "report.hpp"
#include "tools/vext/command.hpp"
#include "tools/vext/files.hpp"

namespace vext::tool {
namespace {

using Clock = std::chrono::steady_clock;

uint64_t parse_positive(const char *what, const std::string &text, uint64_t most)
{
	const auto number = parse_number(text);
	if (!number || *number == 0 || *number > most)
		throw Failure(exit_usage, std::string(what) +
						  " must be a positive whole number, not \"" +
						  text + '"');
	return *number;
}

Clock::duration parse_seconds(const char *what, const std::string &text)
{
	char *stop = nullptr;
	const double seconds = std::strtod(text.c_str(), &stop);
	if (*stop || !(seconds >= 0.01 && seconds <= 86400))
		throw Failure(exit_usage, std::string(what) +
						  " must be seconds, from 0.01 to 86400, not \"" +
						  text + '"');
	return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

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

class Stat final : public Command {
	const char *name() const override { return "stat"; }
	const char *summary() const override { return "Show the caches of a running process"; }

	void declare(Syntax &syntax) override
	{
		syntax.required("PID", pid_, "The process");
		syntax.optional("INTERVAL", interval_,
				"Seconds between reports; without it, one report");
		syntax.optional("COUNT", count_,
				"How many reports; without it, until the process ends");
		syntax.optional("--timeout", timeout_, "Seconds to wait for each answer (2)");
		syntax.footer(
			"A cache's first row counts from its opening, and each later one from the row before.\n"
			"  hit%                  the share of gets that were hits\n"
			"  hits, misses, bypass  gets served from the cache; registered and kept; not kept\n"
			"  inval, evict          entries ended by a change of their pages or a call; for room\n"
			"  region                entries that a get could hit now\n"
			"  pinned, idle, dead    bytes registered now; cached and not held; past hitting\n"
			"  reasons               what the bypasses and invalidations were for\n"
			"\n"
			"Exit status, by the last report that had a cache: 0; 1 if one was unreadable; 2 for\n"
			"bad usage; 3 for no such process, or no cache; 4 if you may not inspect the process;\n"
			"5 if it is stopped or did not answer.");
	}

	int run(bool json) override
	{
		const auto pid = static_cast<pid_t>(parse_positive("PID", pid_, INT_MAX));
		const auto interval = parse_seconds("INTERVAL", interval_.value_or("1"));
		const auto patience = parse_seconds("--timeout", timeout_.value_or("2"));
		uint64_t count = interval_ ? UINT64_MAX : 1;
		if (count_)
			count = parse_positive("COUNT", *count_, UINT64_MAX);

		allow_many_descriptors();
		Process process(pid);
		StatReport report(process, json);
		std::optional<int> status;
		for (auto due = Clock::now(); count--;
		     due = std::max(due + interval, Clock::now())) {
			std::this_thread::sleep_until(due);
			const std::vector<Sample> samples = sample_caches(process, patience);
			const std::vector<AdapterSample> adapters = sample_adapters(process);
			const bool any = !samples.empty() || !adapters.empty();
			if (!any && (!interval_ || process.state() == Process::State::gone))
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

	std::string pid_;
	std::optional<std::string> interval_, count_, timeout_;
};

const Listed<Stat> listed;

} // namespace
} // namespace vext::tool
