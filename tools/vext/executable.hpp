// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <string>

namespace vext::tool {

// Why the program that execvp would run for this name would ignore LD_PRELOAD. Null if it would
// not, or if that cannot be told.
const char *why_no_preload(const std::string &name);

// The file that execvp would run, or "".
std::string find_in_path(const std::string &name);

} // namespace vext::tool
