// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Signal handlers that exit or fork in the middle of one of our calls.
#include "tests/support/cache.hpp"
#include "tests/support/interrupts.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

// Exclusive hits spend most of their time under the cache's lock.
std::function<void()> hit_and_miss()
{
	static auto &pins = *new Pins(open_counter());
	static auto &cache = *new Cache(pins, {.flags = VEXT_MR_CACHE_FLUSH_ON_FORK});
	static auto &buffer = *new Buffer;
	REQUIRE(!std::atexit([] {
		const int flushed = cache_ops().flush(cache), closed = cache.close();
		REQUIRE((!flushed || flushed == EDEADLK) && (!closed || closed == EBUSY));
	}));
	return [] {
		for (int i = 0; i < 200; i++)
			cache.put(cache.get(buffer, local, VEXT_MR_EXCLUSIVE));
		REQUIRE(!cache_ops().invalidate(cache, buffer.addr(), page));
	};
}

} // namespace

TEST(a_signal_handler_may_exit_inside_a_call)
{
	skip_unless(!sanitized, "a build with no sanitizer");
	monitor();
	for (size_t round = 0; round < 10 + operations(90); round++)
		interrupt_until_it_ends([](int) { std::exit(0); },
					200 + 13 * static_cast<long>(round), hit_and_miss);
}

TEST(a_signal_handler_may_fork_inside_a_call)
{
	skip_unless(!sanitized, "a build with no sanitizer");
	monitor();
	interrupt_until_it_ends(fork_and_at_last_exit, 500, hit_and_miss);
}
