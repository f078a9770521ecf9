// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "linked.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>

#include "tools/vext/command.hpp"
#include "tools/vext/executable.hpp"
#include "tools/vext/text.hpp"
#include "util/fd.hpp"
#include "util/file.hpp"
#include "util/objects.hpp"
#include "util/text.hpp"

namespace vext::tool {
namespace {

namespace fs = std::filesystem;

// The program, or the interpreter of a script.
std::string executable_of(const std::string &program)
{
	std::error_code error;
	const fs::path path = fs::canonical(find_in_path(program), error);
	if (error || !fs::is_regular_file(path))
		throw Failure(exit_not_found, "cannot find the program " + program);
	std::string start(256, '\0');
	std::ifstream(path).getline(start.data(), static_cast<std::streamsize>(start.size()));
	if (!start.starts_with("#!"))
		return path;
	std::string_view line = trim(start.c_str() + 2), interpreter = take_field(line, ' ');
	if (interpreter.ends_with("/env"))
		interpreter = take_field(line = trim(line), ' ');
	return fs::canonical(find_in_path(std::string(interpreter)), error);
}

// Paths by soname, as the dynamic linker lists them when it is also to load the extra library.
std::map<std::string, std::string> list_libraries(const std::string &executable,
						  const std::string &extra)
{
	const char *linker = path_of(reinterpret_cast<void *>(getauxval(AT_BASE)));
	const std::array<const char *, 6> words{linker,	       "--list",	   "--preload",
						extra.c_str(), executable.c_str(), nullptr};
	const Fd output(memfd_create("libraries", MFD_CLOEXEC));
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output.get(), STDERR_FILENO);
	std::signal(SIGCHLD, SIG_DFL);
	pid_t child = 0;
	const int error = posix_spawn(&child, linker, &actions, nullptr,
				      const_cast<char **>(words.data()), environ);
	posix_spawn_file_actions_destroy(&actions);
	if (error)
		throw Failure(exit_problem, with_reason("cannot run the dynamic linker", error));
	int status = 0;
	waitpid(child, &status, 0);
	const std::string text =
		*read_file(("/proc/self/fd/" + std::to_string(output.get())).c_str());
	if (status)
		throw Failure(exit_problem,
			      "cannot examine " + executable + ": " + std::string(trim(text)));

	std::map<std::string, std::string> paths;
	for (std::string_view rest = text; !rest.empty();) {
		const std::string_view line = trim(take_field(rest, '\n'));
		if (const size_t arrow = line.find(" => "); arrow != std::string_view::npos)
			paths[std::string(line.substr(0, arrow))] =
				line.substr(arrow + 4, line.rfind(" (") - arrow - 4);
	}
	return paths;
}

// Open MPI may have these as plugins, somewhere below the folder of its library.
std::vector<std::string> plugins_of(const std::string &libmpi)
{
	std::vector<std::string> plugins;
	if (libmpi.empty())
		return plugins;
	for (const char *folder : {"openmpi", "openmpi3", "openmpi/lib/openmpi3"})
		for (const char *name : {"mca_pml_ucx.so", "mca_mtl_ofi.so"})
			if (const fs::path path =
				    fs::canonical(libmpi).parent_path() / folder / name;
			    fs::exists(path))
				plugins.push_back(path);
	return plugins;
}

} // namespace

Library library_of(const std::string &program, const std::string &soname)
{
	const std::string executable = executable_of(program);
	auto linked = list_libraries(executable, "");
	if (linked.contains(soname))
		return {linked[soname], "linked by the program"};
	std::vector<std::string> extras = plugins_of(linked["libmpi.so.40"]);
	extras.push_back(soname);
	for (const std::string &extra : extras)
		if (auto with_extra = list_libraries(executable, extra);
		    with_extra.contains(soname))
			return {with_extra[soname],
				extra == soname
					? "not linked by the program, which may load it later"
					: "linked by a plugin of its Open MPI"};
	return {};
}

} // namespace vext::tool
