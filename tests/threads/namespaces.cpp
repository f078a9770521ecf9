// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The calls that the kernel refuses to a process whose threads share something.
#include <fcntl.h>
#include <sched.h>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/kernel_files.hpp"
#include "tests/support/process.hpp"

using namespace test;

// It changes nothing, and succeeds only in a process with one thread.
TEST(our_threads_are_gone_when_the_last_close_returns)
{
	skip_unless(!sanitized, "a build with no sanitizer"); // one has a thread of its own
	monitor();
	in_child([] {
		Pins pins(open_counter());
		const Buffer buffer;
		for (size_t i = 0; i < 10 + operations(300); i++) {
			Cache cache(pins);
			cache.put(cache.get(buffer));
			REQUIRE(unshare(CLONE_THREAD) && errno == EINVAL);
			REQUIRE(!cache.close() && !unshare(CLONE_THREAD));
		}
	});
}

TEST(an_open_cache_does_not_block_setns)
{
	skip_unless(std::getenv("VEXT_GUEST"), "the guest");
	require_guest();
	in_child([] {
		Pins pins;
		Cache cache(pins);
		Buffer buffer;
		REQUIRE(cache.fresh(buffer));
		REQUIRE(!setns(open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC), CLONE_NEWNS));
		buffer.remap();
		REQUIRE(cache.fresh(buffer) && cache.has(buffer));
	});
}
