// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Finds where a mapping starts and ends, for kernels that do not say (before Linux 6.11). Reading
// /proc/PID/maps would take time in proportion to the number of mappings. This takes a number of
// system calls in proportion to the logarithm of the one mapping's size, and changes nothing.
#pragma once

#include "util/range.hpp"

namespace vext::mmu {

// ENOENT if nothing is mapped there. EMEDIUMTYPE for a mapping that cannot be measured, such as
// hugetlb or a device's, none of which is plain anonymous memory. EAGAIN if it kept changing.
Result<Range> mapping_bounds(uintptr_t address);

// Whether the range is exactly one mapping.
bool has_bounds(Range mapping);

// Whether one mapping ends at this address and another starts. True if in doubt.
bool mappings_meet_at(uintptr_t address);

} // namespace vext::mmu
