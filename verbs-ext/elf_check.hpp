// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What must be known of a file before dlopen() sees it, which blocks on a FIFO and dies of SIGBUS
// on a truncated object.
#pragma once

#include <string>

namespace vext::ext {

// Why the file cannot be loaded into this process; empty if nothing speaks against it.
std::string check_shared_object(const std::string &path);

// The reason to skip a file after a call on it failed with errno. A shortage of memory or
// descriptors says nothing about the file: that is thrown, so that the next look-up tries again.
std::string file_error(const char *action);

} // namespace vext::ext
