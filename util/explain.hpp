// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <array>
#include <cstring>

#include <infiniband/verbs_ext_driver.h>

#include "util/abi.hpp"

namespace vext {

// Leaves "what: why" for ibv_ext_last_error(), and passes the error on.
inline Error explain(Error error, const char *what)
{
	std::array<char, 128> buffer{};
	ibv_ext_set_error("%s: %s", what, strerror_r(error.code, buffer.data(), buffer.size()));
	return error;
}

// pointer_call() for a function that promises a sentence with every failure, exceptions included.
template <typename Body> auto explained_call(const char *what, Body &&body) noexcept
{
	bool returned = false;
	auto *pointer = pointer_call([&] {
		auto result = body();
		returned = true;
		return result;
	});
	if (!returned)
		errno = explain(last_error(), what).code;
	return pointer;
}

} // namespace vext
