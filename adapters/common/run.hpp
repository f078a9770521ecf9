// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What `vext run` asks of every adapter, through the environment, and how an adapter answers.
#pragma once

#include <string>
#include <string_view>

namespace vext::adapter {

struct Options {
	bool wants_counts() const { return stats || !stats_file.empty(); }

	bool stats, strict, cache_remote;
	std::string stats_file; // or empty
};

// As they were before the program could change its environment.
const Options &options();

// Says, once for each node of a job, that the program gets less than the user asked for, and why.
// It does so even without VEXT_LOG. Under --strict it ends the program. what is a clause, such as
// "UCX's cache is turned off".
void go_without(const char *what, std::string_view why);

// Without one, no registration can go stale, and the user need not hear of us.
bool node_has_device();

} // namespace vext::adapter
