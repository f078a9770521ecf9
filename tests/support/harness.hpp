// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// cmocka for C++ tests. The harness has main(): it runs every TEST of the program, or those that
// match the pattern in its first argument. Each starts as a user's program does: with default
// settings, and without privilege even if the tests were started as root.
#pragma once

#include <cerrno>
#include <csetjmp>
#include <cstdarg>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

// cmocka's macros take names that the standard library uses, so its headers must come first.
#include <fstream>
#include <iostream>
#include <sstream>

extern "C" {
#include <cmocka.h>
}
#undef fail
#undef skip

namespace test {

bool add(std::string name, std::function<void()> body);

// The next three come first in a case, and hold until it ends.

// Ends the case as skipped, saying why.
void skip_unless(bool condition, const char *needed);

// Skips the case if the tests were not started as root.
void need_root();

// For a case that changes buffers faster than caching them pays, and needs hits to judge.
void admit_everything();

// Ends the whole program as skipped, saying why.
[[noreturn]] void cannot_run(const std::string &why);

// For threads and forked children, where cmocka's asserts cannot be used: aborts with a message.
#define REQUIRE(condition) ((condition) ? (void)0 : test::die(#condition, __FILE__, __LINE__))
[[noreturn]] void die(const char *condition, const char *file, int line);

// Runs body in a forked child, which must use REQUIRE, and asserts that it ends normally.
void in_child(const std::function<void()> &body);

// Asserts that a child process ends with status 0.
void expect_success(pid_t child);

// Polls until condition holds. False if it still does not after a time that only a hang would take.
bool eventually(const std::function<bool()> &condition);

// For what the guest's oldest kernel does in another way.
bool linux_is_at_least(int major, int minor);

} // namespace test

// A failed assert does not return, but cmocka does not declare that. The static analyzer would
// follow the test past the failure, so it is shown asserts that it can see through.
#ifdef __clang_analyzer__
#undef assert_true
#undef assert_false
#undef assert_null
#undef assert_non_null
#undef assert_ptr_equal
#undef assert_int_equal
#undef assert_int_not_equal
#define assert_true(condition) REQUIRE(condition)
#define assert_false(condition) REQUIRE(!(condition))
#define assert_null(pointer) REQUIRE((pointer) == nullptr)
#define assert_non_null(pointer) REQUIRE((pointer) != nullptr)
#define assert_ptr_equal(a, b) REQUIRE((const void *)(a) == (const void *)(b))
#define assert_int_equal(a, b) REQUIRE((uintmax_t)(a) == (uintmax_t)(b))
#define assert_int_not_equal(a, b) REQUIRE((uintmax_t)(a) != (uintmax_t)(b))
#endif

#define TEST(name)                                               \
	static void name();                                      \
	static const bool name##_added = test::add(#name, name); \
	static void name()

// A call that returns a pointer must give NULL and this errno.
#define assert_fails_with(call, expected)           \
	do {                                        \
		errno = 0;                          \
		const void *result_ = (call);       \
		const int errno_ = errno;           \
		assert_null(result_);               \
		assert_int_equal(errno_, expected); \
	} while (0)
