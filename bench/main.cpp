// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <benchmark/benchmark.h>

#include "tests/support/cache.hpp"

int main(int argc, char **argv)
{
	benchmark::Initialize(&argc, argv);
	if (benchmark::ReportUnrecognizedArguments(argc, argv))
		return 2;
	benchmark::AddCustomContext("ucx", VEXT_UCX_VERSION);
	benchmark::AddCustomContext("monitor", test::notify_ops().monitor_name(test::monitor()));
	return benchmark::RunSpecifiedBenchmarks() ? 0 : 1;
}
