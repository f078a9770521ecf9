// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "library_probe.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdlib>
#include <stdexcept>

#include "tools/vext/files.hpp"
#include "tools/vext/workers.hpp"
#include "util/text.hpp"

namespace vext::tool {
namespace {

// Keeps the child from leaving output or files behind.
void isolate()
{
	prctl(PR_SET_DUMPABLE, 0);
	unsetenv("UCX_LOG_FILE");
	const int null = open("/dev/null", O_RDWR);
	for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
		if (dup2(null, fd) < 0)
			close(fd);
}

// Runs in the child. Answers with "MAJOR MINOR PATH", or with nothing if the library is absent.
std::string load(const char *soname, const char *function, LibraryVersion (*call)(void *))
{
	void *library = dlopen(soname, RTLD_LAZY);
	if (!library) {
		// If it is only a dependency that is missing, the message begins with that one's
		// name.
		const std::string why = dlerror();
		if (why.starts_with(std::string(soname) + ": cannot open"))
			return "";
		throw std::runtime_error(why);
	}
	void *address = dlsym(library, function);
	Dl_info object{};
	if (!address || !dladdr(address, &object))
		throw std::runtime_error(std::string("it lacks ") + function);
	const auto [major, minor] = call(address);
	return std::to_string(major) + ' ' + std::to_string(minor) + ' ' + object.dli_fname;
}

unsigned take_number(std::string_view &words)
{
	return static_cast<unsigned>(parse_number(take_field(words, ' ')).value_or(0));
}

} // namespace

ProbedLibrary probe_library(const char *soname, const char *function,
			    LibraryVersion (*call)(void *address))
{
	using Outcome = ProbedLibrary::Outcome;
	Workers workers(std::chrono::seconds(10), isolate);
	const Answer answer = workers.run_one([&] { return load(soname, function, call); });
	if (answer.failed)
		return {Outcome::failed,
			(answer.died ? "the process that loaded it " : "") + answer.text};
	if (answer.text.empty())
		return {Outcome::absent};
	std::string_view words = answer.text;
	const unsigned major = take_number(words), minor = take_number(words);
	return {Outcome::found, std::string(words), {major, minor}};
}

} // namespace vext::tool
