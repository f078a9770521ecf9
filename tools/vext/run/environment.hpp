// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The options that `vext run` and `vext env` share, and the environment that they stand for.
#pragma once

#include <optional>
#include <vector>

#include "tools/vext/command.hpp"

namespace vext::tool {

struct Change {
	std::string variable;
	std::optional<std::string> value; // without one, it is unset
	bool appends = false;		  // to a list with colons between its items
};

struct RunOptions {
	bool keeps_a_stack_true() const { return ucx || libfabric || mpi; }

	// Throws Failure.
	std::vector<Change> environment() const;

	bool cache_remote = false, stats = false, strict = false;
	bool ucx = false, libfabric = false, mpi = false;
	std::optional<std::string> stats_file;
};

} // namespace vext::tool
