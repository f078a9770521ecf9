// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "run.hpp"

#include <glob.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>

#include <infiniband/verbs_ext_driver.h>

#include "switches.hpp"
#include "util/kept_fd.hpp"
#include "util/printable.hpp"
#include "util/thread.hpp"

namespace vext::adapter {
namespace {

// The first rank to bind a name for the job and the message keeps it for as long as it lives.
// Nothing listens there, and nothing is left behind.
bool is_first_on_node(std::string_view what, std::string_view why)
{
	std::string job;
	for (const char *variable : {"PMIX_NAMESPACE", "PALS_APID", "SLURM_STEP_ID"})
		job += value_of(variable);
	job += job.empty() ? std::to_string(getppid()) : std::string(value_of("SLURM_JOB_ID"));

	sockaddr_un address{AF_UNIX, {}};
	std::snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "vext-told-%u-%zx",
		      getuid(), std::hash<std::string>()(job.append(what).append(why)));
	auto name = KeptFd::from(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
	if (!name || bind(name->get(), reinterpret_cast<sockaddr *>(&address), sizeof(address)))
		return errno != EADDRINUSE;
	struct Held {
		KeptFd name;
		Held *next;
	};
	static constinit std::atomic<Held *> held{nullptr};
	auto *mine = new Held{std::move(*name), nullptr};
	mine->next = held.exchange(mine);
	return true;
}

[[gnu::constructor]] void read_options()
{
	options();
}

} // namespace

const Options &options()
{
	// Never destroyed, as it is needed during exit.
	static const Options *read = new Options{settings::stats.is_on(), settings::strict.is_on(),
						 settings::cache_remote.is_on(),
						 std::string(settings::stats_file.text())};
	return *read;
}

void go_without(const char *what, std::string_view why)
{
	const NoCancel no_cancel;
	const KeepErrno keep_errno;
	constexpr size_t longest = 512;
	std::array<char, 4 * longest + 1> printable{};
	copy_printable(why.substr(0, longest), printable.begin());
	if (options().strict) {
		dprintf(STDERR_FILENO,
			"vext: pid %d: ending because of --strict, as otherwise %s: %s\n", getpid(),
			what, printable.data());
		_exit(1);
	}
	if (int_call([&] { return is_first_on_node(what, why); }))
		dprintf(STDERR_FILENO, "vext: pid %d: %s: %s\n", getpid(), what, printable.data());
}

bool node_has_device()
{
	const KeepErrno keep_errno;
	glob_t found{};
	const bool any =
		glob("/dev/{infiniband/uverbs,cxi}*", GLOB_BRACE, nullptr, &found) != GLOB_NOMATCH;
	globfree(&found);
	return any;
}

} // namespace vext::adapter

// AddressSanitizer refuses to start behind a preloaded library, which might stand in for malloc.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern "C" [[gnu::no_sanitize("address", "thread")]] const char *__asan_default_options()
{
	return "verify_asan_link_order=0";
}
