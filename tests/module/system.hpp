// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Users and processes of the guest that the module's tests run in.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <thread>

#include "tests/support/harness.hpp"
#include "tests/support/kernel_files.hpp"

namespace test {

inline int error_of(long result)
{
	return result < 0 ? errno : 0;
}

inline int error_of(const void *mapped)
{
	return reinterpret_cast<intptr_t>(mapped) == -1 ? errno : 0;
}

// Runs body in a child that has no privilege.
void as_user(const std::function<void()> &body);

// Starts a child that runs body and exits with 0.
pid_t spawn(const std::function<void()> &body);

// Waits for a child, and returns the signal that killed it, or 0.
int fatal_signal(pid_t child);

// Waits until a process or thread sleeps in this system call.
void await_call(pid_t task, long call);

} // namespace test

// A test that runs without privilege, in a process of its own. It must use REQUIRE.
#define USER_TEST(name) USER_TEST_SINCE(0, 0, name)
#define USER_TEST_SINCE(major, minor, name)                              \
	static void name();                                              \
	static const bool name##_added = test::add(#name, [] {           \
		test::skip_unless(test::linux_is_at_least(major, minor), \
				  "Linux " #major "." #minor);           \
		test::as_user(name);                                     \
	});                                                              \
	static void name()
