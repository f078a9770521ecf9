// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext run: replaces itself with a program that has adapters preloaded.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "adapters/common/switches.hpp"
#include "launchers.hpp"
#include "tools/vext/executable.hpp"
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

class Run final : public Command {
public:
	const char *name() const override { return "run"; }
	const char *summary() const override
	{
		return "Run an unmodified program with its registrations cached";
	}

	void declare(Syntax &syntax) override
	{
		options_.declare(syntax);
		syntax.rest(words_);
		syntax.footer(
			"vext run [OPTIONS] -- PROGRAM [ARGUMENT...]\n\n"
			"The exit status is the program's; 126 if it cannot be run, 127 if it is not\n"
			"found, 1 if an adapter cannot be preloaded or a rank would be left out, and 2 for bad usage.");
	}

	int run(bool) override
	{
		if (words_.empty())
			throw Failure(exit_usage, "a program is required: vext run -- PROGRAM");
		const std::vector<Change> changes = options_.environment();
		if (options_.keeps_a_stack_true())
			check_launcher(words_, changes);
		if (const char *why = why_no_preload(words_[0]))
			go_without_adapters(why);
		if (const auto &path = options_.stats_file;
		    path &&
		    !Fd(open(path->c_str(), O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY, 0666)))
			throw Failure(exit_problem, with_reason("cannot write " + *path, errno));
		for (const Change &change : changes)
			apply(change);

		std::vector<char *> argv(words_.size() + 1);
		for (size_t i = 0; i < words_.size(); i++)
			argv[i] = words_[i].data();
		execvp(argv[0], argv.data());
		const int error = errno;
		throw Failure(error == ENOENT ? exit_no_program : exit_cannot_execute,
			      with_reason("cannot run " + words_[0], error));
	}

private:
	// The stacks' own variables still reach such a program, and turn their caches off.
	void go_without_adapters(const char *why) const
	{
		const std::string reason =
			"nothing can be preloaded into " + words_[0] + ", as " + why;
		if (options_.strict)
			throw Failure(exit_problem, reason);
		if (options_.keeps_a_stack_true() && is_first_rank_on_node())
			std::fprintf(stderr, "vext: registration caches are turned off: %s\n",
				     printable(reason).c_str());
	}

	RunOptions options_;
	std::vector<std::string> words_;
};

const Listed<Run> listed;

} // namespace
} // namespace vext::tool
