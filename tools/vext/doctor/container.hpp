// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Which container this process is in, and how to start that kind with what the cache needs.
#pragma once

#include "finding.hpp"

namespace vext::tool {

// docs/containers.md has the same fixes.
struct Container {
	const char *name; // null if there is none, or one that leaves no sign
	Fix make_profile, use_profile, pass_module, pass_counter, lift_memlock;
};

// One without a name has Docker's fixes.
Container find_container();

} // namespace vext::tool
