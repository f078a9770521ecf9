// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Users, processes and settings of the guest that the module's tests run in.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <thread>

#include "tests/support/harness.hpp"

namespace test {

inline int error_of(long result)
{
	return result < 0 ? errno : 0;
}

inline int error_of(const void *mapped)
{
	return reinterpret_cast<intptr_t>(mapped) == -1 ? errno : 0;
}

// These tests change the whole system's settings, which is only acceptable in a throwaway guest.
void require_guest();

// Runs body in a child that has no privilege.
void as_user(const std::function<void()> &body);

// Starts a child that runs body and exits with 0.
pid_t spawn(const std::function<void()> &body);

// Waits for a child, and returns the signal that killed it, or 0.
int fatal_signal(pid_t child);

// Waits until a process or thread sleeps in this system call.
void await_call(pid_t task, long call);

void write_file(const std::string &path, const std::string &text);
std::string first_word(const std::string &path);

// The number after this word in a file of words and numbers, such as /proc/slabinfo.
long number_after(const std::string &path, const std::string &word);

// Holds a file in /proc or /sys at a value for as long as it lives.
class Setting {
public:
	Setting(std::string path, const std::string &value);
	Setting(const Setting &) = delete;
	Setting &operator=(const Setting &) = delete;
	~Setting() { write_file(path_, before_); }

private:
	std::string path_, before_;
};

} // namespace test

// A test that runs without privilege, in a process of its own. It must use REQUIRE.
#define USER_TEST(name)                                                                 \
	static void name();                                                             \
	static const bool name##_added = test::add(#name, [] { test::as_user(name); }); \
	static void name()
