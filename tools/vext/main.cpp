// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext: reads the command line, runs a subcommand, and reports its failure. CLI11 is slow to
// compile, so this is the only file that includes it.
#include <algorithm>
#include <climits>
#include <cstdio>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <nlohmann/json.hpp>

#include "files.hpp"
#include "json.hpp"
#include "subcommands.hpp"
#include "text.hpp"

namespace vext::tool {
namespace {

using Words = std::vector<std::string>;

constexpr const char *json_help = "Print JSON, one object a line, errors included";
constexpr const char *exit_help = "Exit status:\n"
				  "  0  all is well\n"
				  "  1  a problem was found, or the command failed\n"
				  "  2  bad usage\n"
				  "  3  no such process, or it has no cache\n"
				  "  4  not allowed to inspect the process, or to have that trap\n"
				  "  5  the process did not answer";

CLI::App &add_subcommand(CLI::App &app, const char *name, const char *summary)
{
	CLI::App &command = *app.add_subcommand(name, summary);
	command.add_flag("--json", json_help);
	return command;
}

// In these three, a name without dashes is positional. They convert the word themselves, because
// CLI11 takes "010" for octal, "nan" for a number, and an empty word for no value.

template <typename Text>
CLI::Option *add_text(CLI::App &command, const char *name, Text &value, const char *help)
{
	const auto store = [&value](const std::string &word) { value = word; };
	return command.add_option_function<std::string>(name, store, help)->type_name("");
}

template <typename Number>
CLI::Option *add_number(CLI::App &command, const char *name, Number &value, uint64_t most,
			const char *help)
{
	const auto store = [&value, name, most](const std::string &word) {
		const uint64_t number = parse_number(word).value_or(0);
		if (number < 1 || number > most)
			throw Failure(exit_usage,
				      std::string(name) + " must be a number from 1 to " +
					      std::to_string(most) + ", not \"" + word + '"');
		value = static_cast<Number>(number);
	};
	return command.add_option_function<std::string>(name, store, help)->type_name("");
}

template <typename Duration>
void add_seconds(CLI::App &command, const char *name, Duration &value, const char *help)
{
	const auto store = [&value, name](const std::string &word) {
		char *stop = nullptr;
		const double seconds = std::strtod(word.c_str(), &stop);
		if (*stop || !(seconds >= 0.01 && seconds <= 86400))
			throw Failure(exit_usage,
				      std::string(name) +
					      " must be seconds, from 0.01 to 86400, not \"" +
					      word + '"');
		value = std::chrono::nanoseconds(static_cast<int64_t>(seconds * 1e9));
	};
	command.add_option_function<std::string>(name, store, help)->type_name("");
}

void declare_list(CLI::App &app)
{
	CLI::App &command = add_subcommand(
		app, "list", "List each device's extensions, and the plugins that failed to load");
	command.footer("Exit status: 0, also with no device; 1 if a plugin failed to load or the\n"
		       "devices could not be listed; 2 for bad usage.");
}

void declare_doctor(CLI::App &app)
{
	CLI::App &command = add_subcommand(
		app, "doctor",
		"Tell what a program would get here and how to improve it, and run a self-test");
	command.prefix_command();
	command.footer(
		"With \"-- PROGRAM\" it reports on the UCX and libfabric which that would load, and does\n"
		"not run it.\n"
		"\n"
		"Run it as the program is run: as its user, with its variables, in its container.\n"
		"It changes nothing.\n"
		"\n"
		"Exit status: 0 if there are at most notes and warnings; 1 if there is a problem;\n"
		"2 for bad usage; 3 if the program is not found.");
}

void declare_stat(CLI::App &app, StatOptions &options)
{
	CLI::App &command = add_subcommand(app, "stat", "Show the caches of a running process");
	add_number(command, "PID", options.pid, INT_MAX, "The process")->required();
	add_seconds(command, "INTERVAL", options.interval,
		    "Seconds between reports; without it, one report");
	add_number(command, "COUNT", options.count, UINT64_MAX,
		   "How many reports; without it, until the process ends");
	add_seconds(command, "--timeout", options.timeout, "Seconds to wait for each answer (2)");
	command.footer(
		"A cache's first row counts from its opening, and each later one from the row before.\n"
		"  hit%                  the share of gets that were hits\n"
		"  hits, misses, bypass  gets served from the cache; registered and kept; not kept\n"
		"  inval, evict          entries ended by a change of their pages or a call; for room\n"
		"  region                entries that a get could hit now\n"
		"  pinned, idle, dead    bytes registered now; cached and not held; past hitting\n"
		"  reasons               what the bypasses and invalidations were for\n"
		"\n"
		"Exit status, by the last report that had a cache: 0; 1 if one was unreadable; 2 for\n"
		"bad usage; 3 for no such process, or no cache; 4 if you may not inspect the process;\n"
		"5 if it is stopped or did not answer.");
}

void declare_notices(CLI::App &app, NoticesOptions &options)
{
	CLI::App &command = add_subcommand(
		app, "notices",
		"Print the notices of an InfiniBand subnet administrator as they come");
	add_text(command, "--ca", options.ca,
		 "The CA's name; by default the first with an active port");
	add_number(command, "--port", options.port, 254,
		   "The port's number; by default the first active one");
	command.add_option(
		       "--trap", options.traps,
		       "64 to 67, 128 to 131, 256 to 258, or all, which is the default; repeatable")
		->type_name("")
		->allow_extra_args(false);
	command.footer(
		"It needs vext-noticed, and runs until it is interrupted.\n"
		"\n"
		"Exit status: 1 if it cannot subscribe; 2 for bad usage; 4 if the user may not\n"
		"have that trap.");
}

void add_run_options(CLI::App &command, RunOptions &options)
{
	command.add_flag("--cache-remote", options.cache_remote,
			 "Also keep registrations with remote rights. Their\n"
			 "rkeys then outlive ibv_dereg_mr: a peer that has one\n"
			 "can still read or write that memory, even after the\n"
			 "program has freed it or put it to another use");
	command.add_flag("--ucx", options.ucx, "Instead, keep UCX's own cache true");
	command.add_flag("--libfabric", options.libfabric,
			 "Instead, keep libfabric's own cache true");
	command.add_flag("--mpi", options.mpi, "Both, and turn the MPI's own cache off");
	command.add_flag("--strict", options.strict,
			 "End the program, with status 1, where it would\n"
			 "otherwise go on with less than was asked");
	command.add_flag("--stats", options.stats,
			 "At exit, print on standard error what was cached,\n"
			 "checked and invalidated in each process");
	add_text(command, "--stats-file", options.stats_file,
		 "Each process that registers adds a line of JSON\nto this file");
}

void declare_run(CLI::App &app, RunOptions &options)
{
	CLI::App &command = add_subcommand(
		app, "run", "Run an unmodified program with its registrations cached");
	add_run_options(command, options);
	command.prefix_command();
	command.footer(
		"vext run [OPTIONS] -- PROGRAM [ARGUMENT...]\n\n"
		"The exit status is the program's; 126 if it cannot be run, 127 if it is not\n"
		"found, 1 if an adapter cannot be preloaded or a rank would be left out, and 2 for bad usage.");
}

void declare_env(CLI::App &app, RunOptions &options, std::string &format)
{
	CLI::App &command = add_subcommand(
		app, "env",
		"Print the environment that \"vext run\" would set, for a job script or a module");
	add_run_options(command, options);
	add_text(command, "--format", format, "sh, the default, or modulefile");
	command.footer("In a job script: eval \"$(vext env --mpi)\"");
}

void declare_seccomp(CLI::App &app, SeccompOptions &options)
{
	CLI::App &command = add_subcommand(
		app, "seccomp",
		"Print a container's seccomp profile with the calls that the cache needs");
	command.add_flag("--bpf", options.bpf, "Also allow opening vext-bpf's counter");
	add_text(command, "PROFILE", options.profile,
		 "The runtime's profile, or - for standard input")
		->required();
	command.footer("It allows userfaultfd for faults in user mode only, and close_range.\n"
		       "\n"
		       "Exit status: 0 if the profile was printed; 1 if not; 2 for bad usage.");
}

void declare_selftest(CLI::App &app, SelfTestOptions &options)
{
	CLI::App &command = add_subcommand(
		app, "selftest",
		"Run the coverage matrix and a benchmark on an RDMA device, and write a report");
	add_text(command, "--device", options.device,
		 "An RDMA device, or io_uring; by default the first that works");
	add_number(command, "--port", options.port, 255,
		   "Its port; by default the first that is active");
	add_text(command, "--output", options.output,
		 "The report's file; by default vext-selftest.json");
	add_text(command, "--change", options.change,
		 "Run only this row of the matrix, such as munmap");
	add_number(command, "--timeout", options.timeout, 86400,
		   "The seconds that one case may take; by default 60");
	command.add_flag("--hugetlb", options.hugetlb,
			 "Test hugetlb too; some kernels then keep a few huge pages reserved");
	command.footer(
		"The device sends only to itself. The test needs no root and changes no setting.\n"
		"The report has no names, addresses, GUIDs or paths.\n"
		"\n"
		"Exit status: 0 if it passed; 1 if not; 2 for bad usage.");
}

// The program and its arguments: all that follows our "--", or all from the first word that is not
// ours. tail is the first "--" and all after it.
Words program_words(const CLI::App &command, const Words &tail)
{
	Words words = command.remaining();
	if (!words.empty() && words.front().starts_with('-'))
		throw Failure(exit_usage, "unknown option " + words.front());
	const bool dashes_are_ours = words.empty() && !tail.empty();
	words.insert(words.end(), tail.begin() + dashes_are_ours, tail.end());
	return words;
}

int answer(bool json, const char *key, const std::string &value, const std::string &text)
{
	if (json)
		print_json({{key, value}});
	else
		std::fputs(text.c_str(), stdout);
	return exit_ok;
}

int dispatch(const Words &words, bool &json)
{
	// The parser never sees another program's arguments: it would take "[a,b]" for a list.
	const auto dashes = std::find(words.begin(), words.end(), "--");
	// A first guess, for when parsing fails.
	json = std::find(words.begin(), dashes, "--json") != dashes;

	CLI::App app("Shows what verbs-ext does on this machine and in running programs.", "vext");
	app.set_version_flag("-V,--version", VEXT_VERSION, "Print the version and exit");
	app.add_flag("--json", json_help);
	app.require_subcommand(0, 1);
	app.footer(exit_help);

	StatOptions stat;
	NoticesOptions notices;
	RunOptions run;
	std::string env_format = "sh";
	SeccompOptions seccomp;
	SelfTestOptions selftest;
	declare_list(app);
	declare_doctor(app);
	declare_stat(app, stat);
	declare_notices(app, notices);
	declare_run(app, run);
	declare_env(app, run, env_format);
	declare_seccomp(app, seccomp);
	declare_selftest(app, selftest);

	try {
		app.parse(Words(std::make_reverse_iterator(dashes), words.rend()));
	} catch (const CLI::CallForHelp &) {
		return answer(json, "help", app.help(), app.help());
	} catch (const CLI::CallForVersion &) {
		return answer(json, "version", VEXT_VERSION, "vext " VEXT_VERSION "\n");
	} catch (const CLI::ParseError &error) {
		if (app.get_subcommands().empty() && !words.empty() && !words[0].starts_with('-'))
			throw Failure(exit_usage, "unknown subcommand " + words[0]);
		throw Failure(exit_usage, error.what());
	}
	if (app.get_subcommands().empty())
		throw Failure(exit_usage, "a subcommand is required");
	const CLI::App &command = *app.get_subcommands().front();
	const std::string &name = command.get_name();
	const Words tail(dashes, words.end());
	json = app.count("--json") || command.count("--json");

	if (name == "run")
		return run_command(run, program_words(command, tail));
	if (name == "doctor") {
		const Words program = program_words(command, tail);
		return doctor_command(program.empty() ? "" : program.front(), json);
	}
	if (tail.size() > 1)
		throw Failure(exit_usage, "unexpected argument after --: " + tail[1]);
	if (name == "list")
		return list_command(json);
	if (name == "stat")
		return stat_command(stat, json);
	if (name == "notices")
		return notices_command(notices, json);
	if (name == "env")
		return env_command(run, env_format, json);
	if (name == "seccomp")
		return seccomp_command(seccomp, json);
	return selftest_command(selftest, json);
}

int complain(bool json, int status, const char *message)
{
	std::fflush(stdout);
	if (json)
		print_json({{"error", message}, {"exit_status", status}});
	else
		std::fprintf(stderr, "vext: %s\n%s", printable(message).c_str(),
			     status == exit_usage ? "Try 'vext --help'.\n" : "");
	return status;
}

} // namespace
} // namespace vext::tool

int main(int argc, char **argv)
{
	using namespace vext::tool;

	bool json = false;
	int status = exit_problem;
	try {
		status = dispatch({argv + std::min(argc, 1), argv + argc}, json);
	} catch (const Failure &failure) {
		status = complain(json, failure.status, failure.what());
	} catch (const std::exception &error) {
		status = complain(json, exit_problem, error.what());
	}
	if (std::fflush(stdout) || std::ferror(stdout))
		return complain(false, exit_problem, "cannot write to standard output");
	return status;
}
