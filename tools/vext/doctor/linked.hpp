// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <string>

namespace vext::tool {

struct Library {
	std::string path;   // empty if there is none
	std::string origin; // how it gets into the program, for people
};

// The library of that soname that a program would load. None of the program's
// code is run. For one that the program does not link, it is that of its MPI's plugins, or else
// the one that its own dlopen would find. Throws Failure if the program cannot be examined.
Library library_of(const std::string &program, const std::string &soname);

} // namespace vext::tool
