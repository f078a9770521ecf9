// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the administrator can choose.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <set>

#include "providers/sa-notice/protocol/protocol.hpp"

namespace vext::notices {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

struct Settings {
	std::string socket = default_socket;
	std::chrono::milliseconds check_interval{10'000};
	uint64_t sm_key = 0;		  // 0 for none
	std::set<uid_t> trusted_users{0}; // who may have notices that can carry keys
	size_t max_connections = 1024;	  // for each user
	size_t max_subscriptions = 4096;  // for each user
	size_t max_queue = 2048;	  // for each connection
	bool any_issuer = false;	  // of the traps that only the SM should issue
};

// Ends the program after --help or --version, or with status 2 for bad usage. Throws
// std::runtime_error if the key cannot be had.
Settings parse_arguments(int argc, char **argv);

} // namespace vext::notices
