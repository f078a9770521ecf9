// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A version's number does not prove its layout: UCX's main branch has changed that under one
// number.
#pragma once

#include "library.hpp"

namespace vext::ucx {

constexpr Status other_layout = 1; // no status of UCX's

// In the other layout, the program's would have small numbers where pointers are due, or the
// reverse.
bool looks_right(const EarlyParams &params);
bool looks_right(const LateParams &params);

// Tries a private cache that pins nothing. Gives ok, other_layout, or UCX's error if it can make no
// cache.
template <typename Params> Status try_layout(const Library &library, const Params &theirs);

} // namespace vext::ucx
