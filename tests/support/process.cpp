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

// Gives these system calls, or all if there are none, a seccomp verdict.
int install_filter(const std::vector<long> &numbers, uint32_t verdict, unsigned flags)
{
	std::vector<sock_filter> code{
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
	for (const long number : numbers) {
		code.push_back(
			BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), 0, 1));
		code.push_back(BPF_STMT(BPF_RET | BPF_K, verdict));
	}
	code.push_back(BPF_STMT(BPF_RET | BPF_K, numbers.empty() ? verdict : SECCOMP_RET_ALLOW));
	const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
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
	// The kernel's PF_EXITING. A thread has it when it is joined, and leaves /proc only later.
	constexpr unsigned exiting = 4;

	size_t count = 0;
	for (const std::string &path : paths("/proc/self/task/*/stat")) {
		std::ifstream stat(path);
		std::string name, skipped;
		unsigned flags = 0;
		stat >> skipped >> name;
		for (int before_flags = 6; before_flags--;)
			stat >> skipped;
		count += stat >> flags && name.starts_with("(vext-") && !(flags & exiting);
	}
	return count;
}

size_t resident_bytes()
{
	size_t total = 0, resident = 0;
	std::ifstream("/proc/self/statm") >> total >> resident;
	return resident * static_cast<size_t>(getpagesize());
}

size_t operations(size_t usual)
{
	if (const char *chosen = std::getenv("VEXT_TEST_OPERATIONS"))
		return std::stoul(chosen);
	return usual / (std::getenv("VEXT_GUEST") ? 100 : sanitized ? 4 : 1);
}

unsigned seed()
{
	const char *chosen = std::getenv("VEXT_TEST_SEED");
	const auto value = static_cast<unsigned>(chosen ? std::stoul(chosen) : 1);
	std::printf("seed %u\n", value);
	return value;
}

void deny_system_calls(const std::vector<long> &numbers, int error)
{
	REQUIRE(install_filter(numbers, SECCOMP_RET_ERRNO | static_cast<uint32_t>(error),
			       SECCOMP_FILTER_FLAG_TSYNC) == 0);
}

void intercept_system_calls(const std::vector<long> &numbers,
			    const std::function<int(long)> &decide,
			    const std::function<void()> &body)
{
	std::atomic<int> listener{-1};
	std::atomic<uint32_t> worker_id{0};
	std::thread worker([&] {
		worker_id = static_cast<uint32_t>(gettid());
		listener = install_filter(numbers, SECCOMP_RET_USER_NOTIF,
					  SECCOMP_FILTER_FLAG_NEW_LISTENER);
		body();
	});
	REQUIRE(eventually([&] { return listener >= 0; }));

	// It hangs up once the worker, and any thread that it started, has ended.
	for (pollfd wanted{listener, POLLIN, 0}; !(wanted.revents & POLLHUP);) {
		seccomp_notif call{};
		if (poll(&wanted, 1, -1) != 1 || !(wanted.revents & POLLIN) ||
		    ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call))
			continue;
		const int error = call.pid == worker_id ? decide(call.data.nr) : 0;
		seccomp_notif_resp reply{call.id, 0, -error,
					 error ? 0 : uint32_t{SECCOMP_USER_NOTIF_FLAG_CONTINUE}};
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
	}
	worker.join();
	close(listener);
}

size_t count_system_calls(const std::function<void()> &warm_up, const std::function<void()> &body)
{
	std::atomic<bool> counting{false};
	size_t count = 0;
	const auto tally = [&](long) {
		count += counting;
		return 0;
	};
	intercept_system_calls({}, tally, [&] {
		warm_up();
		counting = true;
		body();
		counting = false;
	});
	return count;
}

} // namespace test
