// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext env: prints the environment that vext run would set.
#include <cstdio>

#include <nlohmann/json.hpp>

#include "environment.hpp"
#include "tools/vext/json.hpp"
#include "tools/vext/subcommands.hpp"

namespace vext::tool {
namespace {

std::string for_shell(const Change &change)
{
	if (!change.value)
		return "unset " + change.variable;
	std::string line = "export " + change.variable + '=';
	if (change.appends)
		line += "\"${" + change.variable + ":+$" + change.variable + ":}\"";
	line += '\'';
	for (const char c : *change.value)
		line += c == '\'' ? std::string("'\\''") : std::string{c};
	return line + '\'';
}

// Tcl, which both Environment Modules and Lmod read.
std::string for_modulefile(const Change &change)
{
	if (!change.value)
		return "unsetenv " + change.variable;
	std::string line = (change.appends ? "append-path " : "setenv ") + change.variable + " \"";
	for (const char c : *change.value) {
		if (std::string_view("\"$[]\\").find(c) != std::string_view::npos)
			line += '\\';
		line += c;
	}
	return line + '"';
}

void show_json(const std::vector<Change> &changes)
{
	Json list = Json::array();
	for (const Change &change : changes)
		list.push_back({{"variable", change.variable},
				{"value", change.value ? Json(*change.value) : Json()},
				{"appends", change.appends}});
	print_json({{"changes", list}});
}

} // namespace

int env_command(const RunOptions &options, const std::string &format, bool json)
{
	const bool modulefile = format == "modulefile";
	if (format != "sh" && !modulefile)
		throw Failure(exit_usage,
			      "--format must be sh or modulefile, not \"" + format + '"');
	const std::vector<Change> changes = options.environment();
	if (json) {
		show_json(changes);
		return exit_ok;
	}
	if (modulefile)
		std::puts("#%Module");
	for (const Change &change : changes)
		std::puts((modulefile ? for_modulefile : for_shell)(change).c_str());
	return exit_ok;
}

} // namespace vext::tool
