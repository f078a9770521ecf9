// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Creates one of our threads.
#pragma once

namespace vext::ext {

// Beside the public flags: the thread shares the program's root, working directory and umask.
constexpr unsigned shares_directories = 1U << 31;

// As ibv_ext_start_thread(), with valid arguments. The thread is on the roster when this returns.
int launch(const char *name, unsigned flags, void (*body)(void *), void *arg);

} // namespace vext::ext
