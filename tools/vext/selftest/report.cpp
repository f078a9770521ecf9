// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "report.hpp"

#include <cinttypes>
#include <cstdio>

#include "tools/vext/text.hpp"

namespace vext::tool {
namespace {

struct Outcome {
	std::string_view name;
	const char *meaning;
};

std::vector<std::string> all_errors(const Results &results)
{
	if (results.monitor.failed)
		return {results.monitor.text};
	std::vector<std::string> errors = results.coverage.errors;
	for (const Timing &timing : results.timings)
		if (!timing.error.empty())
			errors.push_back(std::string(timing.operation) + " of " +
					 short_size(timing.bytes) + ": " + timing.error);
	return errors;
}

Outcome outcome(const Results &results)
{
	const Coverage &coverage = results.coverage;
	if (results.monitor.failed)
		return {"not-run", "nothing was measured; vext doctor may say why"};
	if (!coverage.wrong.empty())
		return {"failed", "the cache moved WRONG bytes"};
	if (!all_errors(results).empty())
		return {"incomplete", "some cases could not be measured"};
	if (coverage.bypassed && !coverage.fresh)
		return {"uncached", "nothing was cached; vext doctor says why"};
	if (!coverage.proven)
		return {"inconclusive", "the control went stale in no cell that was cached"};
	return {"passed", "the cache kept its guarantee"};
}

void print_some(const char *label, const std::vector<std::string> &lines)
{
	constexpr size_t most = 10;
	for (size_t i = 0; i < std::min(lines.size(), most); i++)
		std::printf("%-9s %s\n", label, printable(lines[i]).c_str());
	if (lines.size() > most)
		std::printf("%-9s and %zu more\n", label, lines.size() - most);
}

void print_timings(const std::vector<Timing> &timings)
{
	for (auto timing = timings.begin(); timing != timings.end();) {
		const size_t bytes = timing->bytes;
		std::printf("%-9s", short_size(bytes).c_str());
		for (const char *separator = " "; timing != timings.end() && timing->bytes == bytes;
		     ++timing, separator = ", ") {
			std::printf("%s%s ", separator, timing->operation);
			if (timing->nanoseconds)
				std::printf("%.3f us",
					    static_cast<double>(*timing->nanoseconds) / 1000);
			else
				std::printf("-");
		}
		std::printf("\n");
	}
}

} // namespace

bool Results::passed() const
{
	return outcome(*this).name == "passed";
}

Json make_report(const Results &results)
{
	Json timings = Json::array();
	for (const Timing &timing : results.timings)
		timings.push_back(
			{{"operation", timing.operation},
			 {"bytes", uint64_t{timing.bytes}},
			 {"nanoseconds", timing.nanoseconds ? Json(*timing.nanoseconds) : Json()}});
	const Coverage &coverage = results.coverage;
	Json cache = Json::object(), control = Json::object();
	for (const Verdicts &cell : coverage.cells) {
		cache[cell.change][cell.kind] = cell.cache;
		control[cell.change][cell.kind] = cell.control;
	}
	return {{"version", VEXT_VERSION},
		{"outcome", std::string(outcome(results).name)},
		{"wrong", coverage.wrong},
		{"errors", all_errors(results)},
		{"system", results.system},
		{"device", results.device},
		{"doctor", results.doctor},
		{"monitor", results.monitor.failed ? Json() : Json(results.monitor.text)},
		{"cells",
		 {{"fresh", coverage.fresh},
		  {"proven", coverage.proven},
		  {"bypassed", coverage.bypassed},
		  {"limit", coverage.limit},
		  {"skipped", coverage.skipped}}},
		{"benchmark", timings},
		{"cache", cache},
		{"control", control}};
}

void print_summary(const Results &results)
{
	const Coverage &coverage = results.coverage;
	if (!results.monitor.failed) {
		std::printf("%-9s %s\n", "monitor", results.monitor.text.c_str());
		std::printf("%-9s %" PRIu64 " fresh (%" PRIu64
			    " where the control is stale), %" PRIu64 " bypassed, %" PRIu64
			    " at a stated limit, %" PRIu64 " skipped\n",
			    "cells", coverage.fresh, coverage.proven, coverage.bypassed,
			    coverage.limit, coverage.skipped);
	}
	print_timings(results.timings);
	print_some("wrong", coverage.wrong);
	print_some("error", all_errors(results));
	const Outcome found = outcome(results);
	std::printf("%-9s %s: %s\n", "outcome", std::string(found.name).c_str(), found.meaning);
}

} // namespace vext::tool
