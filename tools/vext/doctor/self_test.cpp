// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The short form of vext selftest: two cells of the matrix, in this process.
#include "checks.hpp"

#include <sys/syscall.h>

#include "tools/vext/matrix/subjects.hpp"
#include "tools/vext/target.hpp"
#include "tools/vext/text.hpp"

namespace vext::tool {
namespace {

using Level = Finding::Level;

struct Choice {
	std::string name;
	std::unique_ptr<Pinner> pinner; // null if none works
	std::string passed_over;	// the reason of each that does not
};

// The first device that can move a word, or else io_uring.
Choice choose_pinner(const Devices &devices)
{
	std::string reasons;
	if (devices.all().empty())
		reasons = devices.error() ? with_reason("cannot list RDMA devices", devices.error())
					  : "no RDMA device";
	std::vector<ibv_device *> candidates(devices.all().begin(), devices.all().end());
	candidates.push_back(nullptr);
	for (ibv_device *device : candidates) {
		const Target target{device};
		try {
			if (!device && is_fatal(SYS_io_uring_setup))
				throw PinError("a seccomp filter forbids it");
			auto pinner = target.open();
			try_pinner(*pinner);
			return {target.name(), std::move(pinner), reasons};
		} catch (const PinError &error) {
			reasons += std::string(reasons.empty() ? "" : "; ") + target.name() + ": " +
				   error.what();
		}
	}
	return {"", nullptr, reasons};
}

Finding describe_limits(const vext_mr_cache_stats &stats)
{
	Finding finding{"cache", Level::ok, "opens",
			"keeps " + limits_text(stats.max_bytes, stats.max_regions)};
	finding.facts = {{"max_bytes", stats.max_bytes}, {"max_regions", stats.max_regions}};
	for (const auto &[variable, no_room] :
	     {std::pair{"VEXT_MR_CACHE_MAX_BYTES", stats.max_bytes < page_size()},
	      std::pair{"VEXT_MR_CACHE_MAX_REGIONS", stats.max_regions == 0}}) {
		if (!no_room)
			continue;
		finding.level = Level::warning;
		finding.cause = "no-room";
		if (std::getenv(variable))
			finding.fixes.push_back(unset_blamed_variable(variable).at(0));
	}
	return finding;
}

// The cell of that change on anonymous memory. Throws PinError if it cannot be measured.
matrix::Cell measure(matrix::Subject &subject, const std::string &change)
{
	const auto result =
		matrix::measure(subject, *matrix::find_change(change), matrix::kinds().front());
	const int error = errno;
	subject.end_cell();
	if (std::holds_alternative<matrix::Skipped>(result))
		throw PinError("cannot map, register or change a buffer", error);
	return std::get<matrix::Cell>(result);
}

Finding test_changes(const Cache &cache, Pinner &pinner)
{
	matrix::OurCache ours(cache_ops(), cache.get(), pinner);
	matrix::NeverInvalidates control(pinner);
	std::string keeping;
	// Both go round libc, as the changes that other caches miss do.
	for (const std::string change : {"raw munmap", "raw MADV_DONTNEED"}) {
		const matrix::Cell cell = measure(ours, change);
		if (!cell.before.fresh)
			return {"self-test", Level::problem, "stale",
				"a cached key moved the wrong bytes"};
		if (!cell.after.fresh)
			return {"self-test", Level::problem, "stale",
				"the cache's key moved OLD bytes after a " + change};
		if (measure(control, change).verdict() != "stale")
			return {"self-test", Level::warning, "inconclusive",
				"a plain key did not go stale after a " + change +
					", so the test shows nothing"};
		if (keeping != "cached")
			keeping = cell.before.keeping;
	}

	const std::string passed =
		"after a remap and a discard a plain key moved the old bytes, and "
		"the cache's the new ones";
	if (keeping == "cached")
		return {"self-test", Level::ok, "passed", passed};
	return {"self-test", Level::warning, "passed-uncached",
		passed + ", but nothing was cached: " + keeping};
}

Finding test_cache(const Cache &cache, const Choice &choice)
{
	if (!choice.pinner)
		return {"self-test", Level::warning, "not-run",
			"not run, as nothing here can pin pages (" + choice.passed_over + ")"};
	Finding test{};
	try {
		test = test_changes(cache, *choice.pinner);
	} catch (const PinError &error) {
		test = {"self-test", Level::problem, "failed", error.what()};
		// A memlock limit too low for the test's pins says nothing about the cache.
		if (error.code == ENOMEM)
			test = {"self-test", Level::warning, "not-run",
				"not finished: " + test.summary};
	}
	test.summary = "on " + choice.name + ", " + test.summary;
	if (!choice.passed_over.empty())
		test.summary += " (" + choice.passed_over + ")";
	const vext_mr_cache_stats stats = stats_of(cache);
	test.facts = {{"pinned_by", choice.name},
		      {"hits", stats.hits},
		      {"invalidations", stats.invalidations}};
	return test;
}

} // namespace

std::vector<Finding> run_self_test(const Devices &devices)
{
	const Choice choice = choose_pinner(devices);
	const Cache cache = open_cache(choice.pinner.get());
	if (!cache) {
		const std::string why = ibv_ext_last_error();
		return {{"cache", Level::problem, "cannot-open", "cannot be opened: " + why,
			 unset_blamed_variable(why)},
			{"self-test", Level::warning, "not-run",
			 "not run: there is no cache to test"}};
	}
	return {describe_limits(stats_of(cache)), test_cache(cache, choice)};
}

} // namespace vext::tool
