// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The results of vext selftest, as the report and as a summary for the terminal.
#pragma once

#include <nlohmann/json.hpp>

#include "benchmark.hpp"
#include "coverage.hpp"
#include "tools/vext/json.hpp"

namespace vext::tool {

struct Results {
	Json system, device, doctor;
	// The monitor's name, or why nothing could be measured.
	Answer monitor;
	Coverage coverage;
	std::vector<Timing> timings;

	bool passed() const;
};

Json make_report(const Results &results);
void print_summary(const Results &results);

} // namespace vext::tool
