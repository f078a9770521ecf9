// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext env: prints the environment that vext run would set.
#include <cstdio>

#include "environment.hpp"
#include "tools/vext/json.hpp"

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
	Json::Array list;
	for (const Change &change : changes)
		list.emplace_back(Json::Object{{"variable", change.variable},
					       {"value", change.value},
					       {"appends", change.appends}});
	print_json({{"changes", list}});
}

class Env final : public Command {
	const char *name() const override { return "env"; }
	const char *summary() const override
	{
		return "Print the environment that \"vext run\" would set, for a job script or a module";
	}

	void declare(Syntax &syntax) override
	{
		options_.declare(syntax);
		syntax.optional("--format", format_, "sh, the default, or modulefile");
		syntax.footer("In a job script: eval \"$(vext env --mpi)\"");
	}

	int run(bool json) override
	{
		const bool modulefile = format_ == "modulefile";
		if (format_ && *format_ != "sh" && !modulefile)
			throw Failure(exit_usage,
				      "--format must be sh or modulefile, not \"" + *format_ + '"');
		const std::vector<Change> changes = options_.environment();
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

	RunOptions options_;
	std::optional<std::string> format_;
};

const Listed<Env> listed;

} // namespace
} // namespace vext::tool
