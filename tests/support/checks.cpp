// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The part of the harness that programs with a main() of their own can use too.
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "harness.hpp"

namespace test {
namespace {

constexpr int case_skipped = 78; // a child's exit status
bool is_child = false;

// A child that left by cmocka's longjmp would go on to run the parent's other cases.
void skip_case()
{
	std::fflush(nullptr);
	if (is_child)
		_exit(case_skipped);
	_skip(__FILE__, __LINE__);
}

// ThreadSanitizer would take a thread on the stack of one of the parent's for that thread.
void avoid_inherited_stacks()
{
	pthread_attr_t attr;
	size_t size = 0;
	REQUIRE(!pthread_getattr_default_np(&attr) && !pthread_attr_getstacksize(&attr, &size));
	REQUIRE(!pthread_attr_setstacksize(&attr, size + (1 << 20)) &&
		!pthread_setattr_default_np(&attr));
	pthread_attr_destroy(&attr);
}

} // namespace

void cannot_run(const std::string &why)
{
	std::printf("cannot run here: %s\n", why.c_str());
	std::fflush(stdout);
	_exit(77);
}

void skip_unless(bool condition, const char *needed)
{
	if (condition)
		return;
	std::printf("it needs %s\n", needed);
	skip_case();
}

void die(const char *condition, const char *file, int line)
{
	std::fprintf(stderr, "%s:%d: failed: %s (errno %d)\n", file, line, condition, errno);
	std::abort();
}

void in_child(const std::function<void()> &body)
{
	std::fflush(nullptr);
	const pid_t child = fork();
	assert_true(child >= 0);
	if (child == 0) {
		is_child = true;
		// cmocka would catch a crash and carry on with the parent's tests.
		for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS})
			std::signal(number, SIG_DFL);
		avoid_inherited_stacks();
		body();
		std::fflush(nullptr);
		_exit(0);
	}
	expect_success(child);
}

void expect_success(pid_t child)
{
	int status = 0;
	assert_int_equal(waitpid(child, &status, __WALL), child);
	if (WIFEXITED(status) && WEXITSTATUS(status) == 77)
		cannot_run("see above");
	if (WIFEXITED(status) && WEXITSTATUS(status) == case_skipped)
		skip_case();
	assert_int_equal(status, 0);
}

bool linux_is_at_least(int major, int minor)
{
	utsname system{};
	REQUIRE(uname(&system) == 0);
	const std::string wanted = std::to_string(major) + '.' + std::to_string(minor);
	return strverscmp(system.release, wanted.c_str()) >= 0;
}

bool eventually(const std::function<bool()> &condition)
{
	const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
	while (!condition()) {
		if (std::chrono::steady_clock::now() > deadline)
			return false;
		std::this_thread::sleep_for(std::chrono::milliseconds(1));
	}
	return true;
}

} // namespace test
