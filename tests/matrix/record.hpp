// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The results that docs/internals/matrix.md is made from.
#pragma once

#include <string>

namespace matrix {

// Whether a grid agrees with the subject's file in the folder $VEXT_MATRIX_RESULTS, saying where
// not. True without that variable, which is how new results are taken.
bool agrees_with_record(const std::string &subject, const std::string &grid);

} // namespace matrix
