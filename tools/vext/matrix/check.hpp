// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <cerrno>
#include <string>

#include "tools/vext/pins/error.hpp"

namespace matrix {

// Users send this message to us, so it has the source's text and nothing about their machine.
[[noreturn]] inline void check_failed(const char *condition)
{
	const int error = errno;
	throw vext::PinError(std::string("failed: ") + condition, error);
}

} // namespace matrix

// For a step without which the cell cannot go on. The process is then unfit for further cells.
#define MATRIX_CHECK(condition) ((condition) ? (void)0 : matrix::check_failed(#condition))
