// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a test can see of its own process, and ways to restrict it.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>

namespace test {

size_t count_fds();
size_t count_mappings();
// Threads whose name starts with "vext-".
size_t count_library_threads();

// Makes these system calls fail in every thread, for good: use it in a child.
void deny_system_calls(std::initializer_list<long> numbers, int error);

// The system calls that body makes, on a thread of its own that first runs warm_up.
size_t count_system_calls(const std::function<void()> &warm_up, const std::function<void()> &body);

} // namespace test
