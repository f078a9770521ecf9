// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The live part of vext doctor: a real cache, judged by the bytes that its keys move.
#pragma once

#include "finding.hpp"
#include "tools/vext/devices.hpp"

namespace vext::tool {

// Whether a cache opens and with what limits, and then the remap test.
std::vector<Finding> run_self_test(const Devices &devices);

} // namespace vext::tool
