// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "checks.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <unistd.h>

#include <infiniband/verbs.h>

#include "container.hpp"
#include "settings/settings.hpp"
#include "tools/vext/files.hpp"
#include "tools/vext/text.hpp"
#include "tools/vext/workers.hpp"
#include "util/fork_tracking.hpp"
#include "util/text.hpp"

namespace vext::tool {
namespace {

using Level = Finding::Level;

// The capability counts only in the first user namespace, which maps every uid.
bool exempt_from_memlock()
{
	const std::string status = *read_file("/proc/self/status");
	auto map = read_file("/proc/self/uid_map");
	return parse_number(value_of("CapEff", status), 16).value_or(0) & 1U << CAP_IPC_LOCK &&
	       (!map || map->find(" 4294967295") != std::string::npos);
}

// Tried in a child, since tracking cannot be turned off again.
bool fork_init_needs_tracking()
{
	const auto try_it = [] {
		return ibv_fork_init() || ask_libibverbs_about_forks() == ForkTracking::needed
			       ? "yes"
			       : "no";
	};
	return Workers().run_one(try_it).text != "no";
}

} // namespace

Finding check_memlock()
{
	// Below this, a program's queues and a few large buffers already compete.
	constexpr rlim_t ample = rlim_t{1} << 30;

	rlimit limit{};
	getrlimit(RLIMIT_MEMLOCK, &limit);
	const bool exempt = exempt_from_memlock();
	const auto bytes = [](rlim_t value) {
		return value == RLIM_INFINITY ? Json() : Json(uint64_t{value});
	};
	Finding finding{"memlock", Level::ok, "unlimited", "unlimited"};
	finding.facts = {{"soft", bytes(limit.rlim_cur)},
			 {"hard", bytes(limit.rlim_max)},
			 {"exempt", exempt}};
	if (limit.rlim_cur == RLIM_INFINITY)
		return finding;

	finding.summary = short_size(limit.rlim_cur) + " bytes";
	if (exempt) {
		finding.cause = "exempt";
		finding.summary += ", which CAP_IPC_LOCK lifts for this user";
		return finding;
	}
	finding.cause = "ample";
	finding.summary += ", of which caches keep at most half by default";
	if (limit.rlim_cur >= ample)
		return finding;

	finding.level = Level::warning;
	if (limit.rlim_max >= ample) {
		finding.cause = "low-soft-limit";
		finding.fixes = {{"", "ulimit -S -l \"$(ulimit -H -l)\""}};
		return finding;
	}
	finding.cause = "low-hard-limit";
	finding.fixes = {
		{"for this shell", "sudo prlimit --pid $$ --memlock=unlimited"},
		{"for later logins",
		 "echo \"$(id -un) - memlock unlimited\" | sudo tee -a /etc/security/limits.d/memlock.conf"},
		find_container().lift_memlock};
	return finding;
}

Finding check_fork()
{
	if (!fork_init_needs_tracking())
		return {"fork", Level::ok, "unneeded",
			"the kernel copies pinned pages, so the cache works after ibv_fork_init()"};
	if (!tracks_a_page())
		return {"fork", Level::ok, "disabled",
			"tracking is off; a program that calls ibv_fork_init() here gets no caching"};
	Finding finding{"fork", Level::problem, "tracking",
			"ibv_fork_init() tracking is on, so nothing is cached"};
	std::string set;
	for (const char *name : {"RDMAV_FORK_SAFE", "IBV_FORK_SAFE"})
		if (std::getenv(name))
			set += std::string(" ") + name;
	if (!set.empty())
		finding.fixes.push_back({"if the program does not fork", "unset" + set});
	finding.fixes.push_back(
		{"with an RDMA device, Linux 5.13 and rdma-core 35 or later need no tracking", ""});
	return finding;
}

Finding check_settings()
{
	Finding finding{"settings", Level::ok, "none", ""};
	for (char **entry = environ; *entry; entry++) {
		std::string_view value = *entry;
		const std::string name(take_field(value, '='));
		const bool known =
			std::any_of(settings::all.begin(), settings::all.end(),
				    [&](const auto *each) { return name == each->name; });
		if (!known && !name.starts_with("VEXT_"))
			continue;
		finding.cause = "set";
		finding.facts[name] = std::string(value);
		finding.summary += (finding.summary.empty() ? "" : ", ") + std::string(*entry);
		if (!known) {
			finding.level = Level::note;
			finding.summary += " (which the library does not read)";
		}
	}
	if (finding.summary.empty())
		finding.summary = "no VEXT_ variable is set";
	return finding;
}

std::vector<Fix> unset_blamed_variable(const std::string &sentence)
{
	for (const settings::Setting *each : settings::all)
		if (const std::string name = each->name;
		    name == sentence.substr(0, sentence.find_first_of(" =")))
			return {{"", "unset " + name}};
	return {};
}

} // namespace vext::tool
