// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "lookup.hpp"

#include "load.hpp"
#include "search.hpp"
#include "util/abi.hpp"

namespace vext::ext {
namespace {

bool beats(const Choice &one, const Choice &other)
{
	if (one.match != other.match)
		return one.match > other.match;
	return one.driver->order() < other.driver->order();
}

// The best candidate that ranks below the one that was tried last.
Choice next_candidate(ibv_device *device, std::string_view name, const Choice &tried)
{
	Choice best;
	for (Driver *driver = Driver::newest(); driver; driver = driver->older()) {
		if (driver->name() != name || driver->error())
			continue;
		const Choice candidate{driver, driver->match(device)};
		if (candidate.match != IBV_EXT_MATCH_NONE && beats(candidate, best) &&
		    (!tried.driver || beats(tried, candidate)))
			best = candidate;
	}
	return best;
}

// For a name that no driver has: a plugin that broke before it gave one may be the reason.
Message explain_unknown(std::string_view name)
{
	for (const Plugin &plugin : Plugin::all()) {
		const Manifest &manifest = plugin.manifest();
		if (!manifest.empty() && manifest.may_provide(name) && plugin.error())
			return message("%s was skipped: %s", plugin.path().c_str(), plugin.error());
	}

	// No broken plugin declares it, so prefer one whose file is named like the extension.
	const std::string_view rest = name.substr(name.find('-') + 1);
	const char *path = nullptr;
	const char *error = nullptr;
	const auto consider = [&](const std::string &file, const char *reason) {
		const bool named_alike = file.find(rest, file.rfind('/') + 1) != std::string::npos;
		if (reason && (!error || named_alike)) {
			path = file.c_str();
			error = reason;
		}
	};
	for (const Plugin &plugin : Plugin::all())
		if (plugin.manifest().empty())
			consider(plugin.path(), plugin.error());
	for (const Driver *driver = Driver::newest(); driver; driver = driver->older())
		if (driver->name().empty())
			consider(driver->path(), driver->error());

	if (!error)
		return message(
			"no plugin provides it, in libibverbs-ext/ beside %s or in IBV_EXT_PATH",
			library_name());
	return message("no plugin provides it, but %s was skipped: %s", path, error);
}

Message explain_absence(ibv_device *device, std::string_view name)
{
	bool known = false;
	bool serves = false;
	for (const Driver *driver = Driver::newest(); driver; driver = driver->older()) {
		if (driver->name() != name)
			continue;
		if (const char *error = driver->error())
			return message("%s was skipped: %s", driver->path().c_str(), error);
		known = true;
		serves = serves || driver->match(device) != IBV_EXT_MATCH_NONE;
	}
	if (!known)
		return explain_unknown(name);
	if (serves)
		return message("its init is waiting for this very look-up");
	if (!device)
		return message("it needs a device");
	return message("it does not serve device %.*s", IBV_SYSFS_NAME_MAX, device->name);
}

enum class Table {
	context,
	device
};

Result<const void *> look_up(ibv_device *device, const char *name, Table kind)
{
	if (!is_valid_name(name)) {
		ibv_ext_set_error("an extension's name must be PARTY-REST, in at most %d letters, "
				  "digits, '_', '.' and '-'",
				  IBV_EXT_NAME_MAX - 1);
		return Error{EINVAL};
	}
	if (const int code = load_plugins_for(name))
		return Error{code};

	const Driver *driver = choose(device, name).driver;
	if (!driver) {
		ibv_ext_set_error("extension %s is not available: %s", name,
				  explain_absence(device, name).data());
		return Error{EOPNOTSUPP};
	}
	const void *table = kind == Table::context ? driver->context_ops() : driver->device_ops();
	if (!table) {
		ibv_ext_set_error("extension %s has no %s table in %s", name,
				  kind == Table::context ? "context" : "device",
				  driver->path().c_str());
		return Error{EOPNOTSUPP};
	}
	return table;
}

} // namespace

Choice choose(ibv_device *device, std::string_view name)
{
	Choice choice;
	do
		choice = next_candidate(device, name, choice);
	while (choice.driver && !choice.driver->start());
	return choice;
}

} // namespace vext::ext

using namespace vext;
using namespace vext::ext;

const void *ibv_get_ext_op(struct ibv_context *context, const char *name)
{
	ibv_device *device = context ? context->device : nullptr;
	return pointer_call([&] { return look_up(device, name, Table::context); });
}

const void *ibv_get_ext_ops(struct ibv_context *context, const char *name)
{
	return ibv_get_ext_op(context, name);
}

const void *ibv_get_device_ext_ops(struct ibv_device *device, const char *name)
{
	return pointer_call([&] { return look_up(device, name, Table::device); });
}

int ibv_have_ext_ops(struct ibv_device *device, const char *name)
{
	return is_valid_name(name) && load_plugins_for(name) == 0 && choose(device, name).driver;
}
