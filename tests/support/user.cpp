// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "user.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "harness.hpp"

namespace test {
namespace {

uid_t own_user()
{
	return static_cast<uid_t>(50000 + getpid() % 10000);
}

// The programs that the test starts get the right too.
void keep_the_right_to_read()
{
	__user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
	std::array<__user_cap_data_struct, 2> sets{};
	REQUIRE(!syscall(SYS_capget, &header, sets.data()));
	sets[0].effective = sets[0].inheritable = sets[0].permitted & 1 << CAP_DAC_READ_SEARCH;
	REQUIRE(!syscall(SYS_capset, &header, sets.data()));
	prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_DAC_READ_SEARCH, 0, 0);
}

// LeakSanitizer traces the process at exit, which a user may not do to one that can become root.
[[maybe_unused]] const int root_at_exit = std::atexit([] { act_as_root(); });

} // namespace

void act_as_user()
{
	if (geteuid() != 0)
		return;
	const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
	setrlimit(RLIMIT_MEMLOCK, &unlimited);
	const uid_t user = own_user();
	REQUIRE(!setresgid(user, user, 0) && !setresuid(user, user, 0));
	keep_the_right_to_read();
	REQUIRE(!prctl(PR_SET_DUMPABLE, 1));
}

bool act_as_root()
{
	return geteuid() == 0 ||
	       (!setresuid(0, 0, 0) && !setresgid(0, 0, 0) && !prctl(PR_SET_DUMPABLE, 1));
}

void become_unprivileged()
{
	if (act_as_root())
		REQUIRE(!setgid(own_user()) && !setuid(own_user()));
}

} // namespace test
