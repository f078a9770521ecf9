// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "facts.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/utsname.h>

#include <array>
#include <sstream>

#include <nlohmann/json.hpp>

#include "tools/vext/doctor/checks.hpp"
#include "tools/vext/doctor/container.hpp"
#include "tools/vext/files.hpp"
#include "tools/vext/tables.hpp"
#include "util/range.hpp"
#include "util/text.hpp"

namespace vext::tool {
namespace {

// The numbers and punctuation that follow the first marker in the text, up to the first word.
std::string version_after(std::string_view marker, std::string_view text)
{
	const size_t found = text.find(marker);
	if (found == std::string_view::npos)
		return "";
	text.remove_prefix(found + marker.size());
	text = text.substr(0, text.find_first_not_of("0123456789.-_"));
	return std::string(text.substr(0, text.find_last_of("0123456789") + 1));
}

// Whoever builds a kernel can end its release with any name. Only Red Hat's ".el9_4" is kept.
std::string kernel_version(std::string_view release)
{
	const std::string enterprise = version_after(".el", release);
	return version_after("", release) + (enterprise.empty() ? "" : ".el" + enterprise);
}

std::string os_release(std::string_view key)
{
	const std::string text = *read_file("/etc/os-release");
	for (std::string_view rest = text; !rest.empty();) {
		std::string_view line = take_field(rest, '\n');
		if (take_field(line, '=') != key)
			continue;
		std::string value(line);
		std::erase(value, '"');
		return value;
	}
	return "";
}

std::string processor()
{
	const std::string text = *read_file("/proc/cpuinfo");
	return std::string(value_of("model name\t", text));
}

Json usable_cpus()
{
	cpu_set_t cpus;
	return sched_getaffinity(0, sizeof(cpus), &cpus) ? Json() : Json(CPU_COUNT(&cpus));
}

// Its magic number, as in statfs(2).
Json file_system(const std::string &folder)
{
	struct statfs status {};
	if (statfs(folder.c_str(), &status))
		return {};
	std::ostringstream text;
	text << "0x" << std::hex << static_cast<uint32_t>(status.f_type);
	return text.str();
}

// Empty for a device in software.
std::string driver(const ibv_device &device)
{
	const std::string path = *read_link(std::string(device.ibdev_path) + "/device/driver");
	return path.substr(path.rfind('/') + 1);
}

Json port_facts(uint8_t number, const ibv_port_attr &port)
{
	return {{"number", number},
		{"state", ibv_port_state_str(port.state)},
		{"link_layer",
		 port.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand"},
		{"active_mtu", 128 << port.active_mtu},
		{"active_speed", port.active_speed},
		{"active_width", port.active_width}};
}

Finding check_counter_of_a_channel()
{
	vext_mmu_channel *channel = notify_ops().create_channel(nullptr);
	if (!channel)
		throw PinError("cannot start a monitor", errno);
	const uint32_t monitor = channel->monitor, flags = channel->flags;
	notify_ops().destroy_channel(channel);
	return check_counter(monitor, flags);
}

struct Check {
	const char *name;
	Finding (*run)();
};

constexpr auto checks = std::to_array<Check>({
	{"ummunotify", [] { return check_ummunotify(notify_ops()); }},
	{"userfaultfd", [] { return check_userfaultfd(notify_ops()); }},
	{"bpf", check_counter_of_a_channel},
	{"memlock", check_memlock},
	{"fork", check_fork},
});

} // namespace

Json system_facts(const std::string &folder)
{
	utsname system{};
	uname(&system);
	rlimit memlock{};
	getrlimit(RLIMIT_MEMLOCK, &memlock);
	return {{"kernel", kernel_version(system.release)},
		{"architecture", system.machine},
		{"distribution", text_or_null(os_release("ID"))},
		{"distribution_version", text_or_null(version_after("", os_release("VERSION_ID")))},
		{"libibverbs",
		 text_or_null(version_after("/libibverbs.so.", *read_file("/proc/self/maps")))},
		{"container", text_or_null(find_container().name)},
		{"processor", text_or_null(processor())},
		{"cpus", usable_cpus()},
		{"page_size", uint64_t{page_size()}},
		{"memlock",
		 memlock.rlim_cur == RLIM_INFINITY ? Json() : Json(uint64_t{memlock.rlim_cur})},
		{"file_system", file_system(folder)}};
}

Json device_facts(const Target &target, bool may_open)
{
	if (!target.device)
		return {{"type", "io_uring"}};
	Json facts{{"type", ibv_node_type_str(target.device->node_type)},
		   {"driver", text_or_null(driver(*target.device))}};
	const std::unique_ptr<ibv_context, int (*)(ibv_context *)> context(
		may_open ? ibv_open_device(target.device) : nullptr, ibv_close_device);
	ibv_device_attr device{};
	if (!context || ibv_query_device(context.get(), &device))
		return facts;

	Json ports = Json::array();
	for (unsigned number = 1; number <= device.phys_port_cnt; number++)
		if (ibv_port_attr port{};
		    !ibv_query_port(context.get(), static_cast<uint8_t>(number), &port))
			ports.push_back(port_facts(static_cast<uint8_t>(number), port));
	facts.update({{"vendor_id", device.vendor_id},
		      {"vendor_part_id", device.vendor_part_id},
		      {"hardware_version", device.hw_ver},
		      {"firmware_version", device.fw_ver},
		      {"ports", ports},
		      {"port", target.port ? Json(target.port) : Json()}});
	return facts;
}

Json doctor_facts(Workers &workers)
{
	const auto causes =
		workers.run(checks.size(), [](size_t first, const Workers::Reply &reply) {
			for (size_t i = first; i < checks.size(); i++)
				reply(checks[i].run().cause);
		});
	Json facts = Json::object();
	for (size_t i = 0; i < checks.size(); i++)
		facts[checks[i].name] = causes[i].for_report();
	return facts;
}

} // namespace vext::tool
