// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The UCX and the libfabric that a program would load, and what `vext run` can do for each.
#pragma once

#include "finding.hpp"
#include "library_probe.hpp"

namespace vext::tool {

class Stacks {
public:
	struct Found {
		ProbedLibrary library{};
		std::string origin; // empty with no program
	};

	// Make it before the process has other threads. With no program, it asks about those that
	// the dynamic linker finds for any.
	explicit Stacks(const std::string &program);

	std::vector<Finding> check(bool monitor_runs) const;

private:
	std::string out_of_reach_; // why no adapter gets into the program, if so
	Found ucx_, libfabric_;
};

} // namespace vext::tool
