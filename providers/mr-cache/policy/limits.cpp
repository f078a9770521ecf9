// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "limits.hpp"

#include <linux/capability.h>
#include <sys/resource.h>

#include <array>
#include <string>

#include "settings/launcher.hpp"
#include "settings/quantity.hpp"
#include "settings/settings.hpp"
#include "util/file.hpp"
#include "util/range.hpp"
#include "util/tasks.hpp"
#include "util/text.hpp"
#include "util/verbs.hpp"

namespace vext::cache {
namespace {

// A quarter of the module's default for one user's watches.
constexpr uint64_t default_max_regions = 1 << 18;

// The kernel asks for the capability in the first user namespace, which maps every uid.
bool exempt_from_memlock()
{
	if (has_capability(CAP_IPC_LOCK) != true)
		return false;
	const std::string map = *read_file("/proc/thread-self/uid_map");
	return map.find(" 4294967295") != std::string::npos ||
	       (map.empty() && access("/proc/thread-self/uid_map", F_OK));
}

// The lowest value of a file in a cgroup and in those above it.
uint64_t lowest_above(const char *mount, std::string_view group, const char *file)
{
	uint64_t lowest = UINT64_MAX;
	for (;; group = group.substr(0, group.rfind('/'))) {
		const std::string path = mount + std::string(group) + "/" + file;
		lowest = std::min(lowest,
				  settings::parse_size(*read_file(path)).value_or(UINT64_MAX));
		if (group.find('/') == std::string_view::npos)
			return lowest;
	}
}

uint64_t cgroup_limit()
{
	uint64_t lowest = UINT64_MAX;
	const std::string groups = *read_file("/proc/thread-self/cgroup");
	for (std::string_view rest = groups; !rest.empty();) {
		std::string_view group = take_field(rest, '\n'); // id:controllers:path
		take_field(group, ':');
		const std::string_view controllers = take_field(group, ':');
		if (controllers.empty())
			lowest = std::min({lowest,
					   lowest_above("/sys/fs/cgroup", group, "memory.max"),
					   lowest_above("/sys/fs/cgroup", group, "memory.high")});
		else if (controllers.find("memory") != std::string_view::npos)
			lowest = std::min(lowest, lowest_above("/sys/fs/cgroup/memory", group,
							       "memory.limit_in_bytes"));
	}
	return lowest;
}

// Half of each, here and below, is left for the program's own queues and registrations. Memlock is
// for each process, but the ranks on a node share its memory and its card.
uint64_t default_bytes(uint64_t ranks)
{
	const auto memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_size();
	return std::min(memlock_limit(), std::min(cgroup_limit(), memory) / ranks) / 2;
}

uint64_t default_regions(ibv_context *device, uint64_t ranks)
{
	ibv_device_attr attr{};
	if (!device || verbs().query_device(device, &attr) || attr.max_mr <= 0)
		return default_max_regions / ranks;
	return std::min(default_max_regions, static_cast<uint64_t>(attr.max_mr) / 2) / ranks;
}

} // namespace

uint64_t memlock_limit()
{
	rlimit limit{};
	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY ||
	    exempt_from_memlock())
		return UINT64_MAX;
	return limit.rlim_cur;
}

std::string size_text(uint64_t bytes)
{
	constexpr std::array units{" bytes", " KiB", " MiB", " GiB", " TiB"};
	size_t unit = 0;
	for (; unit + 1 < units.size() && (bytes >= 10240 || (bytes && bytes % 1024 == 0)); unit++)
		bytes /= 1024;
	return std::to_string(bytes) + units[unit];
}

std::string describe(const Limits &limits)
{
	const std::string both = "at most " + size_text(limits.bytes.max) + " in " +
				 std::to_string(limits.regions.max) + " regions";
	return limits.bytes_from_memlock
		       ? both + ", which is half of RLIMIT_MEMLOCK: " + raise_memlock
		       : both + ": see VEXT_MR_CACHE_MAX_BYTES and VEXT_MR_CACHE_MAX_REGIONS";
}

bool exceeds_memlock(uint64_t bytes)
{
	bool exceeds = false;
	int_call([&] { return exceeds = bytes > memlock_limit(); });
	return exceeds;
}

Limits choose_limits(const vext_mr_cache_attr &attr, ibv_context *device)
{
	const uint64_t ranks = settings::ranks_on_node();
	Limits limits{{attr.max_bytes}, {attr.max_regions}};
	limits.device_idle_bytes = attr.max_device_idle_bytes
					   ? attr.max_device_idle_bytes
					   : *settings::max_device_idle_bytes.number();
	if (const auto given = settings::max_bytes.number(); !attr.max_bytes) {
		limits.bytes = {given ? *given : default_bytes(ranks), true};
		limits.bytes_from_memlock = !given && limits.bytes.max == memlock_limit() / 2;
	}
	if (const auto given = settings::max_regions.number(); !attr.max_regions)
		limits.regions = {given ? *given : default_regions(device, ranks), true};
	limits.regions.max = std::min(limits.regions.max, most_regions);

	// Anything longer would overflow the clock, and is as good as never.
	constexpr uint64_t longest_ms = uint64_t{1} << 40;
	if (const uint64_t ms = attr.max_idle_ms ? attr.max_idle_ms : *settings::max_idle.number();
	    ms < longest_ms)
		limits.idle = std::chrono::milliseconds(ms);
	return limits;
}

} // namespace vext::cache
