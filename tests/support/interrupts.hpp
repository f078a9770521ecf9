// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A program that a signal interrupts again and again, at any instruction.
#pragma once

#include <sys/time.h>
#include <sys/wait.h>

#include <csignal>

#include "harness.hpp"

namespace test {

// Starts a child that sets itself up and then repeats a step, until the handler ends it. Asserts
// that it ends with status 0. The step must not be in the allocator while signals can come.
inline void interrupt_until_it_ends(void (*handler)(int), long period_us,
				    const std::function<std::function<void()>()> &set_up)
{
	std::fflush(nullptr);
	const pid_t child = fork();
	assert_true(child >= 0);
	if (child == 0) {
		const auto step = set_up();
		step();
		std::signal(SIGALRM, handler);
		for (const itimerval once{{}, {0, period_us}};; step())
			if (itimerval left{};
			    !getitimer(ITIMER_REAL, &left) && !left.it_value.tv_usec)
				setitimer(ITIMER_REAL, &once, nullptr);
	}
	int status = -1;
	if (!eventually([&] { return waitpid(child, &status, WNOHANG) == child; }))
		kill(child, SIGKILL);
	assert_int_equal(status, 0);
}

// A handler that forks, and ends the process after some dozens of times.
inline void fork_and_at_last_exit(int)
{
	static int times = 0;
	const int saved = errno;
	const pid_t child = fork();
	if (child == 0 || ++times == 40)
		_exit(0);
	waitpid(child, nullptr, 0);
	errno = saved;
}

} // namespace test
