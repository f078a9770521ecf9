// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A program of its own, as ibv_fork_init() must come before the first registration.
#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"

using namespace test;

TEST(with_ibv_fork_init_a_buffer_is_fresh_after_a_remap_and_a_fork)
{
	assert_int_equal(ibv_fork_init(), 0);
	Pins pins;
	Cache cache(pins);
	Buffer buffer;
	for (int i = 0; i < 3; i++) {
		assert_true(cache.fresh(buffer));
		// The dead entry may outlive the new one's registration, which the tracking does
		// not expect.
		buffer.remap();
		assert_true(cache.fresh(buffer));
		in_child([] {});
		assert_true(cache.fresh(buffer));
	}
	// Where the kernel copies pinned pages at fork, the tracking does not matter.
	const bool tracking = ibv_is_fork_initialized() == IBV_FORK_ENABLED;
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_FORK_TRACKING],
			 tracking ? 9 : 0);
	assert_int_equal(cache.stats().hits > 0, !tracking);
}
