// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// libibverbs' tracking for fork(), which can be turned on only once, and only before the first
// registration. So each test runs in a child of a process that never uses libibverbs.
#include "tests/support/fork_tracking.hpp"

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

uint64_t bypasses(Cache &cache)
{
	return cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_FORK_TRACKING];
}

bool kernel_copies_pinned_pages()
{
	return linux_is_at_least(5, 13);
}

// With tracking on, as it is with the guest's rdma-core.
void with_tracking(const std::function<void(Device &)> &body)
{
	skip_unless(device_is_verbs(), "an RDMA device");
	in_child([&] {
		REQUIRE(ibv_fork_init() == 0);
		body(*open_verbs());
	});
}

void expect_fresh_and_readable(Cache &cache)
{
	Buffer buffer;
	for (int i = 0; i < 3; i++) {
		REQUIRE(cache.fresh(buffer));
		// The dead entry may outlive the new one's registration, which the tracking does
		// not expect.
		buffer.remap();
		REQUIRE(cache.fresh(buffer) && cache.fresh(buffer));
		REQUIRE(a_child_can_read(buffer.addr()));
	}
}

void expect_own_calls_to_cache(Device &device)
{
	Cache cache(device);
	expect_fresh_and_readable(cache);
	REQUIRE(kernel_copies_pinned_pages() ? cache.stats().hits == 3 && !bypasses(cache)
					     : bypasses(cache) == 9);
}

// A child does not get the pages of an MR that is tracked.
void expect_own_mr_to_be_tracked(Device &device, const Buffer &buffer)
{
	ibv_mr *mr = device.reg(buffer.addr(), buffer.length(), remote_read);
	REQUIRE(mr && a_child_can_read(buffer.addr()) != libibverbs_keeps_pages_from_children());
	REQUIRE(!device.dereg(mr) && a_child_can_read(buffer.addr()));
}

} // namespace

TEST(the_cache_works_after_ibv_fork_init)
{
	with_tracking(expect_own_calls_to_cache);
}

TEST(the_variables_count_as_the_call_does)
{
	skip_unless(device_is_verbs(), "an RDMA device");
	for (const char *name : {"RDMAV_FORK_SAFE", "IBV_FORK_SAFE"})
		for (const bool huge_pages : {false, true})
			in_child([=] {
				setenv(name, "1", 1);
				if (huge_pages)
					setenv("RDMAV_HUGEPAGES_SAFE", "1", 1);
				expect_own_calls_to_cache(*open_verbs());
			});
}

TEST(a_child_reads_a_buffer_that_is_still_cached_and_the_programs_own_mrs_stay_tracked)
{
	with_tracking([](Device &device) {
		Cache cache(device);
		Buffer buffer;
		// A fork releases what is idle.
		const vext_mr *held = cache.get(buffer);
		REQUIRE(a_child_can_read(buffer.addr()) || !kernel_copies_pinned_pages());
		stamp(buffer.addr(), buffer.length());
		REQUIRE(moves_current_bytes(device, held->lkey, buffer.addr(), buffer.length()));
		cache.put(held);
		expect_own_mr_to_be_tracked(device, buffer);

		REQUIRE(cache.fresh(buffer));
		buffer.remap();
		REQUIRE(!cache_ops().flush(cache));
		expect_own_mr_to_be_tracked(device, buffer);
	});
}

TEST(a_registrars_mrs_are_kept_only_if_it_says_that_they_are_not_tracked)
{
	with_tracking([](Device &) {
		Pins pins, untracked(open_io_uring());
		Cache cache(pins), other(untracked, {.flags = VEXT_MR_CACHE_UNTRACKED});
		expect_fresh_and_readable(cache);
		expect_fresh_and_readable(other);
		REQUIRE(bypasses(cache) == (libibverbs_keeps_pages_from_children() ? 9 : 0));
		// A cache with a registrar keeps its entries across a fork.
		REQUIRE(!bypasses(other) && other.stats().hits == 5);
	});
}

TEST(tracking_can_still_be_turned_on_after_pins_that_bypassed_libibverbs)
{
	in_child([] {
		Pins pins(open_io_uring());
		Cache cache(pins);
		const Buffer before, after;
		REQUIRE(cache.fresh(before) && cache.has(before));
		REQUIRE(ibv_fork_init() == 0);
		REQUIRE(cache.fresh(after) && cache.has(after));
	});
}

// It uses no cache of its own, and runs under "vext run" too.
TEST(plain_verbs_leave_a_deregistered_buffer_to_a_child)
{
	with_tracking([](Device &device) {
		const Buffer buffer;
		for (int i = 0; i < 20; i++) {
			ibv_mr *mr = device.reg(buffer.addr(), buffer.length(), local);
			// A raw clone runs no handler, and so finds the idle MRs in place.
			REQUIRE(mr && a_child_can_read(buffer.addr(), true) !=
					      libibverbs_keeps_pages_from_children());
			REQUIRE(!device.dereg(mr) && a_child_can_read(buffer.addr(), true));
		}
		REQUIRE(a_child_can_read(buffer.addr()));
		expect_own_mr_to_be_tracked(device, buffer);
	});
}
