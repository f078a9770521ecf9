// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <cstring>
#include <stdexcept>
#include <string>

namespace vext {

// Memory could not be pinned, or bytes could not be moved through the pin.
struct PinError : std::runtime_error {
	using std::runtime_error::runtime_error;
	PinError(const std::string &what, int error)
		: std::runtime_error(what + ": " + std::strerror(error)), code(error)
	{
	}

	int code = 0; // an errno value, or 0 if there is none
};

} // namespace vext
