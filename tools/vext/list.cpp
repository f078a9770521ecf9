// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext list: the devices, their extensions, and the plugins that were skipped.
#include <algorithm>
#include <cstdio>
#include <memory>
#include <vector>

#include <infiniband/verbs_ext.h>
#include <nlohmann/json.hpp>

#include "devices.hpp"
#include "json.hpp"
#include "subcommands.hpp"
#include "text.hpp"

namespace vext::tool {
namespace {

// Owns the result of a listing.
class Extensions {
public:
	explicit Extensions(ibv_ext_info **list) : list_(list, ibv_free_ext_list)
	{
		if (!list)
			throw Failure(exit_problem, with_reason("cannot list extensions", errno));
		while (list[count_])
			count_++;
	}

	std::span<ibv_ext_info *> all() const { return {list_.get(), count_}; }

private:
	std::unique_ptr<ibv_ext_info *, void (*)(ibv_ext_info **)> list_;
	size_t count_ = 0;
};

struct Device {
	const char *name;
	Extensions extensions;
};

struct Listing {
	std::vector<Device> devices;
	int devices_error;
	Extensions without_device, failures;
};

Json extensions_json(const Extensions &extensions)
{
	Json items = Json::array();
	for (const ibv_ext_info *info : extensions.all()) {
		const auto has = [&](uint32_t flag) { return (info->flags & flag) != 0; };
		items.push_back({{"name", info->name},
				 {"version", info->version},
				 {"path", text_or_null(info->path)},
				 {"context_ops", has(IBV_EXT_INFO_CONTEXT_OPS)},
				 {"device_ops", has(IBV_EXT_INFO_DEVICE_OPS)},
				 {"device_specific", has(IBV_EXT_INFO_DEVICE_SPECIFIC)}});
	}
	return items;
}

void show_json(const Listing &listing)
{
	Json devices = Json::array(), failures = Json::array();
	for (const Device &device : listing.devices)
		devices.push_back({{"name", device.name},
				   {"extensions", extensions_json(device.extensions)}});
	for (const ibv_ext_info *info : listing.failures.all())
		failures.push_back({{"name", text_or_null(info->name)},
				    {"path", text_or_null(info->path)},
				    {"reason", info->error}});
	const int error = listing.devices_error;
	print_json({{"devices", devices},
		    {"devices_error",
		     error ? Json(with_reason("cannot list devices", error)) : Json()},
		    {"without_device", extensions_json(listing.without_device)},
		    {"failures", failures}});
}

void show_extensions(const char *title, const Extensions &extensions)
{
	std::printf("%s:\n", printable(title).c_str());
	size_t width = 0;
	for (const ibv_ext_info *info : extensions.all())
		width = std::max(width, printable(info->name).size());
	for (const ibv_ext_info *info : extensions.all())
		std::printf(
			"  %-*s  version %u  %s%s\n", static_cast<int>(width),
			printable(info->name).c_str(), info->version, printable(info->path).c_str(),
			info->flags & IBV_EXT_INFO_DEVICE_SPECIFIC ? "  (for this device)" : "");
	if (extensions.all().empty())
		std::puts("  no extensions");
}

void show_text(const Listing &listing)
{
	if (listing.devices_error)
		std::puts(with_reason("Cannot list RDMA devices", listing.devices_error).c_str());
	else if (listing.devices.empty())
		std::puts("No RDMA devices.");
	for (const Device &device : listing.devices)
		show_extensions(device.name, device.extensions);
	show_extensions("Without a device", listing.without_device);

	if (!listing.failures.all().empty())
		std::puts("Failed to load:");
	for (const ibv_ext_info *info : listing.failures.all()) {
		const std::string name = info->name ? " (" + printable(info->name) + ")" : "";
		std::printf("  %s%s\n    %s\n", printable(info->path).c_str(), name.c_str(),
			    printable(info->error).c_str());
	}
}

} // namespace

int list_command(bool json)
{
	const Devices devices;
	std::vector<Device> served;
	for (ibv_device *device : devices.all())
		served.push_back({ibv_get_device_name(device),
				  Extensions(ibv_get_ext_list(device, nullptr))});
	// Failures last: a plugin's init runs only once a listing has needed it.
	const Listing listing{std::move(served), devices.error(),
			      Extensions(ibv_get_ext_list(nullptr, nullptr)),
			      Extensions(ibv_get_ext_failures(nullptr))};
	(json ? show_json : show_text)(listing);
	return listing.failures.all().empty() && !devices.error() ? exit_ok : exit_problem;
}

} // namespace vext::tool
