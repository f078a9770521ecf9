// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext run: replaces itself with a program that has adapters preloaded.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "adapters/common/switches.hpp"
#include "launchers.hpp"
#include "tools/vext/executable.hpp"
#include "tools/vext/subcommands.hpp"
#include "tools/vext/text.hpp"
#include "util/fd.hpp"

namespace vext::tool {
namespace {

// As a shell has them.
constexpr int exit_cannot_execute = 126;
constexpr int exit_no_program = 127;

void set(const char *variable, const char *value)
{
	if (value ? setenv(variable, value, 1) : unsetenv(variable))
		throw Failure(exit_problem,
			      with_reason(std::string("cannot set ") + variable, errno));
}

// At the end of the list, because a sanitizer's library must stay first. But a stack that is
// preloaded must come after its adapter.
void append(const char *variable, const std::string &item)
{
	const char *before = std::getenv(variable);
	std::string list = before ? before : "";
	if ((':' + list + ':').find(':' + item + ':') != std::string::npos)
		return;
	const size_t stack = std::min(
		{list.find("libucs.so"), list.find("libucp.so"), list.find("libfabric.so")});
	if (stack != std::string::npos)
		list.insert(list.find_last_of(": ", stack) + 1, item + ':');
	else
		list += (list.empty() ? "" : ":") + item;
	set(variable, list.c_str());
}

void apply(const Change &change)
{
	if (change.value && change.appends)
		append(change.variable.c_str(), *change.value);
	else
		set(change.variable.c_str(), change.value ? change.value->c_str() : nullptr);
}

bool is_first_rank_on_node()
{
	for (const char *variable : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
				     "PALS_LOCAL_RANKID", "SLURM_LOCALID"})
		if (const std::string_view rank = adapter::value_of(variable); !rank.empty())
			return rank == "0";
	return true;
}

// The stacks' own variables still reach such a program, and turn their caches off.
void go_without_adapters(const RunOptions &options, const std::string &program, const char *why)
{
	const std::string reason = "nothing can be preloaded into " + program + ", as " + why;
	if (options.strict)
		throw Failure(exit_problem, reason);
	if (options.keeps_a_stack_true() && is_first_rank_on_node())
		std::fprintf(stderr, "vext: registration caches are turned off: %s\n",
			     printable(reason).c_str());
}

} // namespace

int run_command(const RunOptions &options, std::vector<std::string> words)
{
	if (words.empty())
		throw Failure(exit_usage, "a program is required: vext run -- PROGRAM");
	const std::vector<Change> changes = options.environment();
	if (options.keeps_a_stack_true())
		check_launcher(words, changes);
	if (const char *why = why_no_preload(words[0]))
		go_without_adapters(options, words[0], why);
	if (const auto &path = options.stats_file;
	    path && !Fd(open(path->c_str(), O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY, 0666)))
		throw Failure(exit_problem, with_reason("cannot write " + *path, errno));
	for (const Change &change : changes)
		apply(change);

	std::vector<char *> argv(words.size() + 1);
	for (size_t i = 0; i < words.size(); i++)
		argv[i] = words[i].data();
	execvp(argv[0], argv.data());
	const int error = errno;
	throw Failure(error == ENOENT ? exit_no_program : exit_cannot_execute,
		      with_reason("cannot run " + words[0], error));
}

} // namespace vext::tool
