// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Asks the caches of another process for their statistics, and trusts nothing that it is given.
#pragma once

#include <chrono>

#include <infiniband/vext_mr_cache.h>

#include "adapters/common/figures.hpp"
#include "process.hpp"

namespace vext::tool {

struct Sample {
	enum class State {
		answered,
		stopped,
		no_answer,
		unreadable
	};

	State state = State::no_answer;
	uint64_t inode = 0; // with the id, tells caches apart across an exec
	uint64_t id = 0;
	std::string name, device;
	std::string problem;	     // if unreadable
	vext_mr_cache_stats stats{}; // if answered
};

// One for each cache that the process has opened and not closed, oldest first.
std::vector<Sample> sample_caches(Process &process, std::chrono::nanoseconds patience);

struct AdapterSample {
	const adapter::StackNames &names;
	adapter::StackFigures figures;
};

// One for each of UCX and libfabric, if the process uses it under our adapter.
std::vector<AdapterSample> sample_adapters(Process &process);

} // namespace vext::tool
