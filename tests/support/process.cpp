// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "process.hpp"

#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <thread>
#include <vector>

#include "harness.hpp"

namespace test {
namespace {

std::vector<std::string> paths(const char *pattern)
{
	glob_t found{};
	REQUIRE(glob(pattern, GLOB_NOSORT, nullptr, &found) == 0);
	std::vector<std::string> all(found.gl_pathv, found.gl_pathv + found.gl_pathc);
	globfree(&found);
	return all;
}

int install_filter(sock_filter *code, size_t length, unsigned flags)
{
	const sock_fprog program{static_cast<unsigned short>(length), code};
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	const long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
	if (result < 0)
		cannot_run("no seccomp filters");
	return static_cast<int>(result);
}

} // namespace

size_t count_fds()
{
	return paths("/proc/self/fd/*").size();
}

size_t count_mappings()
{
	std::ifstream maps("/proc/self/maps");
	size_t count = 0;
	for (std::string line; std::getline(maps, line);)
		count++;
	return count;
}

size_t count_library_threads()
{
	size_t count = 0;
	for (const std::string &path : paths("/proc/self/task/*/comm")) {
		std::string name;
		std::ifstream(path) >> name;
		count += name.starts_with("vext-");
	}
	return count;
}

void deny_system_calls(std::initializer_list<long> numbers, int error)
{
	std::vector<sock_filter> code{
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
	for (const long number : numbers) {
		code.push_back(
			BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), 0, 1));
		code.push_back(BPF_STMT(BPF_RET | BPF_K,
					SECCOMP_RET_ERRNO | static_cast<uint32_t>(error)));
	}
	code.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
	REQUIRE(install_filter(code.data(), code.size(), SECCOMP_FILTER_FLAG_TSYNC) == 0);
}

size_t count_system_calls(const std::function<void()> &warm_up, const std::function<void()> &body)
{
	std::atomic<int> listener{-1};
	std::atomic<bool> counting{false}, done{false};
	std::thread worker([&] {
		warm_up();
		sock_filter ask = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
		listener = install_filter(&ask, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER);
		counting = true;
		body();
		counting = false;
		done = true;
	});
	REQUIRE(eventually([&] { return listener >= 0; }));

	// Each call of the worker's waits here until we let it go on. It hangs up when it has
	// ended.
	size_t count = 0;
	for (pollfd wanted{listener, POLLIN, 0}; !done || !(wanted.revents & POLLHUP);) {
		seccomp_notif call{};
		if (poll(&wanted, 1, -1) != 1 || !(wanted.revents & POLLIN) ||
		    ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call))
			continue;
		count += counting;
		seccomp_notif_resp reply{call.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
	}
	worker.join();
	close(listener);
	return count;
}

} // namespace test
