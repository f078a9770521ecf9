// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// This program's operator new and delete, and the malloc and free of the product's own.
#pragma once

#include <atomic>

namespace test {

// Called inside every allocation and free, on any thread. Returning false fails an allocation.
extern std::atomic<bool (*)(bool allocating)> allocator_hook;

extern std::atomic<long> live_allocations;

} // namespace test
