// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// LeakSanitizer does not look into memory that we map ourselves, and would take whatever only that
// memory points to for a leak.
#pragma once

#include "util/range.hpp"

// They are there only in a program that has the sanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __lsan_register_root_region(const void *, size_t);
[[gnu::weak, gnu::visibility("default")]] void __lsan_unregister_root_region(const void *, size_t);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

namespace vext {

inline void add_leak_root(Range memory)
{
	if (__lsan_register_root_region)
		__lsan_register_root_region(memory.addr(), memory.length());
}

inline void remove_leak_root(Range memory)
{
	if (__lsan_unregister_root_region)
		__lsan_unregister_root_region(memory.addr(), memory.length());
}

} // namespace vext
