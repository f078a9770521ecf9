// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the environment asks of the monitor.
#pragma once

#include "util/abi.hpp"

namespace vext::fabric {

// Leaves its reason for ibv_ext_last_error() when it fails.
Result<size_t> read_max_watches();

} // namespace vext::fabric
