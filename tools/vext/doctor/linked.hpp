// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <string>

namespace vext::tool {

// The path of the library of that soname that a program would load, or "". None of the program's
// code is run. For one that the program does not link, it is that of its MPI's plugins, or else
// the one that its own dlopen would find. Throws Failure if the program cannot be examined.
std::string library_of(const std::string &program, const std::string &soname);

} // namespace vext::tool
