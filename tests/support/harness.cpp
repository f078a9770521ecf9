// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <fnmatch.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "harness.hpp"

namespace test {
namespace {

struct Case {
	std::string name;
	std::function<void()> body;
};

std::vector<Case> &cases()
{
	static std::vector<Case> all;
	return all;
}

void run_case(void **state)
{
	static_cast<Case *>(*state)->body();
}

} // namespace

bool add(std::string name, std::function<void()> body)
{
	cases().push_back({std::move(name), std::move(body)});
	return true;
}

void cannot_run(const std::string &why)
{
	std::printf("cannot run here: %s\n", why.c_str());
	std::fflush(stdout);
	_exit(77);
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
		// cmocka would catch a crash and carry on with the parent's tests.
		for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS})
			std::signal(number, SIG_DFL);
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
	assert_int_equal(status, 0);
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

int main(int argc, char **argv)
{
	std::setvbuf(stdout, nullptr, _IOLBF, 0);
	// cmocka leaves a failed test by longjmp, past the destructors that later tests rely on.
	setenv("CMOCKA_TEST_ABORT", "1", 0);

	std::vector<CMUnitTest> chosen;
	for (auto &one : test::cases())
		if (argc < 2 || fnmatch(argv[1], one.name.c_str(), 0) == 0)
			chosen.push_back(
				{one.name.c_str(), test::run_case, nullptr, nullptr, &one});
	if (chosen.empty()) {
		std::fprintf(stderr, "no test matches\n");
		return 2;
	}
	return _cmocka_run_group_tests(argv[0], chosen.data(), chosen.size(), nullptr, nullptr) !=
	       0;
}

// Tests start threads in the children of threaded parents, and check what happens without memory.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern "C" const char *__tsan_default_options()
{
	return "die_after_fork=0:halt_on_error=1:allocator_may_return_null=1";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
