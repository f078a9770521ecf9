// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a test can see of its own process, and ways to restrict it.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "user.hpp"

namespace test {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif

// How many operations a long test makes: VEXT_TEST_OPERATIONS, or else the given number, cut down
// in the guest and under a sanitizer.
size_t operations(size_t usual);

// VEXT_TEST_SEED, or else 1. It is printed.
unsigned seed();

size_t count_fds();
size_t count_mappings();
size_t resident_bytes();
// Threads whose name starts with "vext-", and that have not ended.
size_t count_library_threads();

// Makes these system calls fail in every thread, for good: use it in a child.
void deny_system_calls(const std::vector<long> &numbers, int error);

// Runs body on a thread of its own. Each of its system calls with one of these numbers, or with any
// if there are none, is first shown to decide, which returns 0 or the errno to fail it with.
void intercept_system_calls(const std::vector<long> &numbers,
			    const std::function<int(long)> &decide,
			    const std::function<void()> &body);

// The system calls that body makes, on a thread of its own that first runs warm_up.
size_t count_system_calls(const std::function<void()> &warm_up, const std::function<void()> &body);

} // namespace test
