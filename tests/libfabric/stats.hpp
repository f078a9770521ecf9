// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <infiniband/vext_libfabric.h>

#include "tests/support/harness.hpp"

namespace test {

inline vext_libfabric_stats monitor_stats()
{
	vext_libfabric_stats stats{};
	REQUIRE(vext_libfabric_query(&stats, sizeof(stats)) == 0);
	return stats;
}

} // namespace test
