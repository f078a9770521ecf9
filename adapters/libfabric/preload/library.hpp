// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Finds the program's libfabric without loading one. Linking it would bring libfabric and its
// providers' constructors into every process that inherits LD_PRELOAD, and ahead of the copy that
// the program would choose.
#pragma once

namespace vext::fabric {

// The function that the caller would have reached without us, or null.
void *find_real(const char *name, const char *version, const void *caller);

// A function of the shared object that holds this address, or of its dependencies. Null if there
// is none.
void *find_beside(const void *address, const char *name, const char *version);

// Whether the address lies in the copy that libvext-libfabric would be linked with.
bool in_libfabric_so_1(const void *address);

} // namespace vext::fabric
