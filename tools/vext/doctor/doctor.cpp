// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext doctor: what a program that is started from here would get, and how to make that better.
#include <algorithm>
#include <array>
#include <cstdio>

#include "checks.hpp"
#include "container.hpp"
#include "settings/settings.hpp"
#include "stacks.hpp"
#include "tools/vext/subcommands.hpp"
#include "tools/vext/tables.hpp"
#include "tools/vext/text.hpp"

namespace vext::tool {
namespace {

using Level = Finding::Level;

struct Examination {
	std::optional<std::string> monitor; // none if a program could not open a channel
	uint32_t channel_monitor = 0, channel_flags = 0;
	std::vector<Finding> findings;

	bool healthy() const
	{
		return std::none_of(findings.begin(), findings.end(), [](const Finding &each) {
			return each.level == Level::problem;
		});
	}
};

// Asks the library, so that the answer is a program's. best: the best one that is available.
Finding check_choice(const vext_mmu_notify_ops &notify, vext_monitor best, Examination &result)
{
	vext_mmu_channel *channel = notify.create_channel(nullptr);
	if (!channel) {
		const std::string why = ibv_ext_last_error();
		return {"monitor", Level::problem, "cannot-start", why, unset_blamed_variable(why)};
	}
	const uint64_t wanted = *settings::monitor.number();
	const bool by_pagemap = channel->monitor == VEXT_MONITOR_NONE &&
				(wanted == VEXT_MONITOR_PAGEMAP ||
				 (wanted == settings::automatic && best == VEXT_MONITOR_PAGEMAP));
	const uint32_t chosen = by_pagemap ? uint32_t{VEXT_MONITOR_PAGEMAP} : channel->monitor;
	result.channel_monitor = channel->monitor;
	result.channel_flags = channel->flags;
	notify.destroy_channel(channel);
	result.monitor = name_of(notify.monitor_name, chosen);

	Finding finding{"monitor", Level::ok, "best-available", *result.monitor};
	if (chosen == VEXT_MONITOR_UMMUNOTIFY)
		finding.summary += ": all ordinary memory but hugetlb is cached";
	else if (chosen == VEXT_MONITOR_USERFAULTFD)
		finding.summary += ": private anonymous memory is cached; shared memory and "
				   "mapped files need a pool or pagemap";
	else if (by_pagemap)
		finding.summary +=
			": all ordinary memory but hugetlb is cached, though not for UCX or libfabric";
	else
		finding.summary += ": nothing is cached";
	if (chosen != best) {
		finding.level = chosen == VEXT_MONITOR_NONE ? Level::warning : Level::note;
		finding.cause = "forced";
		finding.summary +=
			"; VEXT_MONITOR passes over " + name_of(notify.monitor_name, best);
		finding.fixes = unset_blamed_variable("VEXT_MONITOR");
	} else if (chosen == VEXT_MONITOR_NONE) {
		finding.level = Level::problem;
		finding.cause = "none-available";
	}
	return finding;
}

// Returns whether a cache can be tried without ending this process.
bool examine_monitors(const vext_mmu_notify_ops &notify, Examination &result)
{
	const Finding module = check_ummunotify(notify), userfaultfd = check_userfaultfd(notify);
	const Finding pagemap = check_pagemap(notify);
	vext_monitor best = pagemap.level == Level::ok ? VEXT_MONITOR_PAGEMAP : VEXT_MONITOR_NONE;
	if (module.level == Level::ok)
		best = VEXT_MONITOR_UMMUNOTIFY;
	else if (userfaultfd.level == Level::ok)
		best = VEXT_MONITOR_USERFAULTFD;

	const uint64_t wanted = *settings::monitor.number();
	const bool calls_userfaultfd =
		wanted == VEXT_MONITOR_USERFAULTFD ||
		(wanted == settings::automatic && best != VEXT_MONITOR_UMMUNOTIFY);
	const bool fatal = calls_userfaultfd && userfaultfd.cause == "seccomp-kills";
	if (fatal) {
		const Fix fix{"until userfaultfd is allowed", best == VEXT_MONITOR_UMMUNOTIFY
								      ? "unset VEXT_MONITOR"
								      : "export VEXT_MONITOR=none"};
		result.findings.push_back({"monitor",
					   Level::problem,
					   "fatal",
					   "a program would be killed as it opens a cache",
					   {fix}});
	} else {
		result.findings.push_back(check_choice(notify, best, result));
	}
	result.findings.push_back(module);
	result.findings.push_back(userfaultfd);
	result.findings.push_back(pagemap);
	result.findings.push_back(check_counter(result.channel_monitor, result.channel_flags));
	return !fatal;
}

Examination examine(const std::string &program)
{
	const Stacks stacks(program);
	const Finding gpu = check_gpu();
	const Devices devices;
	Examination result;
	bool testable = false;
	if (ibv_get_ext_op(nullptr, VEXT_MMU_NOTIFY_OPS) &&
	    ibv_get_ext_op(nullptr, VEXT_MR_CACHE_OPS))
		testable = examine_monitors(notify_ops(), result);
	else
		result.findings = {
			{"plugins",
			 Level::problem,
			 "missing",
			 ibv_ext_last_error(),
			 {{"reinstall verbs-ext; to see what failed to load", "vext list"}}}};

	for (const auto check : {check_memlock, check_fork, check_settings})
		result.findings.push_back(check());
	for (Finding &finding : stacks.check(result.channel_monitor != VEXT_MONITOR_NONE))
		result.findings.push_back(std::move(finding));
	result.findings.push_back(gpu);
	result.findings.push_back(check_notices());
	if (testable)
		for (Finding &finding : run_self_test(devices))
			result.findings.push_back(std::move(finding));
	else
		result.findings.push_back({"self-test", Level::warning, "not-run",
					   "not run: there is no cache to test"});
	return result;
}

const char *level_name(Level level)
{
	constexpr std::array names{"ok", "note", "warning", "problem"};
	return names.at(static_cast<size_t>(level));
}

void show_json(const Examination &result)
{
	Json checks = Json::object();
	for (const Finding &finding : result.findings) {
		Json fixes = Json::array();
		for (const Fix &fix : finding.fixes)
			fixes.push_back({{"note", text_or_null(fix.when)},
					 {"command", text_or_null(fix.command)}});
		checks[finding.check] = {{"level", level_name(finding.level)},
					 {"cause", finding.cause},
					 {"summary", finding.summary},
					 {"fixes", fixes},
					 {"facts", finding.facts}};
	}
	print_json({{"healthy", result.healthy()},
		    {"monitor", text_or_null(result.monitor.value_or(""))},
		    {"container", text_or_null(find_container().name)},
		    {"checks", checks}});
}

void show_text(const Examination &result)
{
	constexpr int indent = 21;
	for (const Finding &finding : result.findings) {
		std::printf("%-7s %-12s %s\n", level_name(finding.level), finding.check.c_str(),
			    printable(finding.summary).c_str());
		for (const Fix &fix : finding.fixes) {
			if (!fix.when.empty())
				std::printf("%*s%s%s\n", indent, "", fix.when.c_str(),
					    fix.command.empty() ? "" : ":");
			if (!fix.command.empty())
				std::printf("%*s  $ %s\n", indent, "", fix.command.c_str());
		}
	}
}

} // namespace

int doctor_command(const std::string &program, bool json)
{
	const Examination result = examine(program);
	(json ? show_json : show_text)(result);
	return result.healthy() ? exit_ok : exit_problem;
}

} // namespace vext::tool
