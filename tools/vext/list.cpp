// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext list: the devices, their extensions, and the plugins that were skipped.
#include <algorithm>
#include <cstdio>
#include <memory>

#include <infiniband/verbs_ext.h>
#include <nlohmann/json.hpp>

#include "devices.hpp"
#include "json.hpp"
#include "subcommands.hpp"
#include "text.hpp"

namespace vext::tool {
namespace {

// Frees the list. describe makes the JSON of one item.
Json list_as_json(ibv_ext_info **list, Json (*describe)(const ibv_ext_info &))
{
	if (!list)
		throw Failure(exit_problem, with_reason("cannot list extensions", errno));
	const std::unique_ptr<ibv_ext_info *, void (*)(ibv_ext_info **)> owner(list,
									       ibv_free_ext_list);
	Json items = Json::array();
	for (; *list; list++)
		items.push_back(describe(**list));
	return items;
}

Json describe_extension(const ibv_ext_info &info)
{
	const auto has = [&](uint32_t flag) { return (info.flags & flag) != 0; };
	return {{"name", info.name},
		{"version", info.version},
		{"path", text_or_null(info.path)},
		{"context_ops", has(IBV_EXT_INFO_CONTEXT_OPS)},
		{"device_ops", has(IBV_EXT_INFO_DEVICE_OPS)},
		{"device_specific", has(IBV_EXT_INFO_DEVICE_SPECIFIC)}};
}

Json describe_failure(const ibv_ext_info &info)
{
	return {{"name", text_or_null(info.name)},
		{"path", text_or_null(info.path)},
		{"reason", info.error}};
}

// With a null device, those that need none.
Json extensions_of(ibv_device *device)
{
	return list_as_json(ibv_get_ext_list(device, nullptr), describe_extension);
}

// A string or null, for the terminal.
std::string shown(const Json &text)
{
	return text.is_null() ? "" : printable(text.get<std::string>());
}

void show_extensions(const std::string &title, const Json &extensions)
{
	std::printf("%s:\n", title.c_str());
	size_t width = 0;
	for (const Json &each : extensions)
		width = std::max(width, shown(each["name"]).size());
	for (const Json &each : extensions)
		std::printf("  %-*s  version %u  %s%s\n", static_cast<int>(width),
			    shown(each["name"]).c_str(), each["version"].get<unsigned>(),
			    shown(each["path"]).c_str(),
			    each["device_specific"].get<bool>() ? "  (for this device)" : "");
	if (extensions.empty())
		std::puts("  no extensions");
}

void show_text(const Json &listing, int devices_error)
{
	if (devices_error)
		std::puts(with_reason("Cannot list RDMA devices", devices_error).c_str());
	else if (listing["devices"].empty())
		std::puts("No RDMA devices.");
	for (const Json &device : listing["devices"])
		show_extensions(shown(device["name"]), device["extensions"]);
	show_extensions("Without a device", listing["without_device"]);

	if (!listing["failures"].empty())
		std::puts("Failed to load:");
	for (const Json &failure : listing["failures"]) {
		const std::string name =
			failure["name"].is_null() ? "" : " (" + shown(failure["name"]) + ")";
		std::printf("  %s%s\n    %s\n", shown(failure["path"]).c_str(), name.c_str(),
			    shown(failure["reason"]).c_str());
	}
}

} // namespace

int list_command(bool json)
{
	const Devices devices;
	const int error = devices.error();
	Json listing{{"devices", Json::array()},
		     {"devices_error",
		      error ? Json(with_reason("cannot list devices", error)) : Json()}};
	for (ibv_device *device : devices.all())
		listing["devices"].push_back({{"name", ibv_get_device_name(device)},
					      {"extensions", extensions_of(device)}});
	listing["without_device"] = extensions_of(nullptr);
	// Failures last: a plugin's init runs only once a listing has needed it.
	listing["failures"] = list_as_json(ibv_get_ext_failures(nullptr), describe_failure);
	if (json)
		print_json(listing);
	else
		show_text(listing, error);
	return listing["failures"].empty() && !error ? exit_ok : exit_problem;
}

} // namespace vext::tool
