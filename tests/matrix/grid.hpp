// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Puts a cache through the whole of the matrix in tools/vext/matrix.
#pragma once

#include <functional>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tools/vext/matrix/cell.hpp"

namespace matrix {

inline bool userfaultfd_watches(Backing backing)
{
	return backing == Backing::anonymous ||
	       (backing == Backing::executable && test::static_data_can_be_followed());
}

// Measures every cell, shows each applicable one to inspect, and prints and returns the verdicts:
// a line of kinds and then a line for each change, in which "-" is not applicable.
using Inspector = std::function<void(const Change &, const Kind &, const Cell &)>;
std::string measure_all(Subject &subject, const Inspector &inspect = {});

} // namespace matrix
