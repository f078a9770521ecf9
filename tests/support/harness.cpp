// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <fnmatch.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

#include "harness.hpp"
#include "user.hpp"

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

constexpr const char *admission = "VEXT_MR_CACHE_ADMISSION";
bool has_set_admission = false;
size_t completed = 0;

void run_case(void **state)
{
	if (std::exchange(has_set_admission, false))
		unsetenv(admission);
	act_as_user();
	static_cast<Case *>(*state)->body();
	completed++;
}

} // namespace

bool add(std::string name, std::function<void()> body)
{
	cases().push_back({std::move(name), std::move(body)});
	return true;
}

void need_root()
{
	skip_unless(act_as_root(), "root");
}

void admit_everything()
{
	if (!std::getenv(admission))
		has_set_admission = !setenv(admission, "off", 0);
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
	const int failed =
		_cmocka_run_group_tests(argv[0], chosen.data(), chosen.size(), nullptr, nullptr);
	if (!failed && !test::completed)
		test::cannot_run("every case was skipped");
	return failed != 0;
}

// Tests start threads in the children of threaded parents, and check what happens without memory.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern "C" const char *__tsan_default_options()
{
	return "die_after_fork=0:halt_on_error=1:allocator_may_return_null=1";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
