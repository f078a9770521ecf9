// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The coverage matrix on the user's device: each cell with our cache, and again with the control.
#pragma once

#include "tools/vext/matrix/changes.hpp"
#include "tools/vext/target.hpp"
#include "tools/vext/workers.hpp"

namespace vext::tool {

struct Selection {
	const matrix::Change *change = nullptr; // null for all
	// It is not the default, because the kernel never gives back four of its reservations.
	bool hugetlb = false;
};

// One cell, in the words of the report.
struct Verdicts {
	const char *change, *kind;
	std::string cache, control;
};

struct Coverage {
	// Cells, by our cache's verdict.
	uint64_t fresh = 0, bypassed = 0, limit = 0, skipped = 0;
	// The fresh cells in which the control went stale. Only they show that the cache works.
	uint64_t proven = 0;
	// A line for each cell that moved wrong bytes, and for each that could not be measured.
	std::vector<std::string> wrong, errors;
	std::vector<Verdicts> cells;
};

Coverage measure_coverage(Workers &workers, const Target &target, const Selection &selection);

} // namespace vext::tool
