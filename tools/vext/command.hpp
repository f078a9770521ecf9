// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How a subcommand ends.
#pragma once

#include <stdexcept>
#include <string>

namespace vext::tool {

// main.cpp describes them for --help.
enum ExitStatus {
	exit_ok = 0,
	exit_problem = 1,
	exit_usage = 2,
	exit_not_found = 3,
	exit_denied = 4,
	exit_no_answer = 5
};

// Ends the command. The message is escaped and printed, as JSON if that was asked for.
struct Failure : std::runtime_error {
	Failure(int exit_status, const std::string &message)
		: std::runtime_error(message), status(exit_status)
	{
	}
	int status;
};

} // namespace vext::tool
