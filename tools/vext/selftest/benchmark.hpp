// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a registration, a hit and a miss cost on the user's device.
#pragma once

#include <optional>

#include "tools/vext/target.hpp"
#include "tools/vext/workers.hpp"

namespace vext::tool {

struct Timing {
	size_t bytes;
	const char *operation;
	// The median. None if there is an error, or if the cache did not keep the buffer.
	std::optional<uint64_t> nanoseconds;
	std::string error;
};

std::vector<Timing> run_benchmark(Workers &workers, const Target &target);

} // namespace vext::tool
