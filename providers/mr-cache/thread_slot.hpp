// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A small number for each thread, which passes to another when the thread ends.
#pragma once

#include <cstddef>

namespace vext::cache {

constexpr size_t max_thread_slots = 1024;

// 0 until claimed. Initial-exec, so that a hit reads it with no call into the dynamic linker.
extern constinit thread_local size_t thread_slot __attribute__((tls_model("initial-exec")));

// This thread's slot, or 0 if none is left.
size_t claim_thread_slot() noexcept;

} // namespace vext::cache
