// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// All that the report says about the machine. It must identify neither the machine nor its user, so
// every fact is a number, a fixed word, or a product's name or version. Nothing that an
// administrator names is among them: not even the device, whose name can hold its GUID.
#pragma once

#include "tools/vext/json.hpp"
#include "tools/vext/target.hpp"
#include "tools/vext/workers.hpp"

namespace vext::tool {

// folder: where the matrix makes its files.
Json system_facts(const std::string &folder);
// may_open: whether this process can expect to survive opening the device.
Json device_facts(const Target &target, bool may_open);
// The causes that vext doctor gives for the checks that bear on the results.
Json doctor_facts(Workers &workers);

} // namespace vext::tool
