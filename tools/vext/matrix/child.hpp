// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <functional>
#include <utility>

#include "check.hpp"

namespace matrix {

// A forked process that exits with what body returns, and does not outlive its owner.
class Child {
public:
	explicit Child(const std::function<int()> &body)
	{
		std::fflush(nullptr);
		pid_ = fork();
		MATRIX_CHECK(pid_ >= 0);
		if (pid_ == 0)
			run(body);
	}
	Child(const Child &) = delete;
	~Child()
	{
		if (pid_ > 0 && kill(pid_, SIGKILL) == 0)
			waitpid(pid_, nullptr, 0);
	}

	// Waits until it has stopped itself, and lets it go on.
	void resume() const
	{
		int status = 0;
		MATRIX_CHECK(waitpid(pid_, &status, WUNTRACED) == pid_ && WIFSTOPPED(status));
		MATRIX_CHECK(kill(pid_, SIGCONT) == 0);
	}

	// Kills it without waiting, for when it may be stuck in the kernel.
	void abandon() { kill(std::exchange(pid_, 0), SIGKILL); }

	// The exit status, as a shell gives it.
	int wait()
	{
		int status = 0;
		MATRIX_CHECK(waitpid(std::exchange(pid_, 0), &status, 0) > 0);
		return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	}

private:
	// It is noexcept so that an exception cannot take the child into its parent's code.
	[[noreturn]] static void run(const std::function<int()> &body) noexcept
	{
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		// In a test, cmocka would catch a crash and carry on with the parent's tests.
		for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS})
			std::signal(number, SIG_DFL);
		const int status = body();
		std::fflush(nullptr);
		_exit(status);
	}

	pid_t pid_ = 0;
};

} // namespace matrix
