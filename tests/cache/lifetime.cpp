// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// When registrations end: events, put, revoke, invalidate, flush and close.
#include <array>
#include <thread>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

TEST(a_remap_gives_the_new_bytes_where_the_old_key_gives_the_old)
{
	for (const unsigned flags : {0U, unsigned{VEXT_MR_CACHE_ORDERED_UNMAPS}}) {
		Pins pins;
		Cache cache(pins, {.flags = flags});
		Buffer buffer;
		const vext_mr *old = cache.get(buffer);
		assert_true(cache_ops().is_current(cache, old));
		buffer.remap();
		assert_false(cache_ops().is_current(cache, old));
		assert_false(moves_current_bytes(*pins.device, old->lkey, buffer.addr(), page));
		assert_true(cache.fresh(buffer));

		auto stats = cache.stats();
		assert_int_equal(stats.invalidations, 1);
		assert_int_equal(stats.dead_bytes, buffer.length());
		assert_int_equal(stats.idle_bytes, buffer.length());
		assert_int_equal(pins.live(), 2);
		cache.put(old);
		assert_int_equal(pins.live(), 1);
		assert_int_equal(cache.stats().dead_bytes, 0);
	}
}

TEST(invalidations_are_counted_by_reason)
{
	Pins pins;
	Cache cache(pins);
	std::array<Buffer, 6> buffers;
	for (size_t i = 0; i < 5; i++)
		assert_true(cache.fresh(buffers[i]));
	const size_t length = buffers[0].length();
	buffers[0].unmap();
	assert_int_equal(madvise(buffers[1].addr(), length, MADV_DONTNEED), 0);
	assert_ptr_equal(mremap(buffers[2].addr(), length, length, MREMAP_MAYMOVE | MREMAP_FIXED,
				buffers[5].addr()),
			 buffers[5].addr());
	assert_int_equal(cache_ops().invalidate(cache, buffers[3].addr(1), 1), 0);
	assert_int_equal(cache_ops().revoke(cache, cache.get(buffers[4])), 0);

	const auto stats = cache.stats();
	const bool detailed = monitor() == VEXT_MONITOR_USERFAULTFD;
	const std::array<uint64_t, VEXT_MR_MAX_REASONS> expected{
		detailed ? 0U : 3U, detailed, detailed, detailed, 1, 1};
	assert_memory_equal(stats.invalidations_by_reason, expected.data(), sizeof(expected));
	assert_int_equal(stats.invalidations, 5);
	assert_int_equal(stats.regions, 0);
}

TEST(dead_pins_go_away_with_no_further_call)
{
	Pins pins;
	Cache cache(pins);
	Buffer buffer;
	const Buffer other;
	assert_true(cache.fresh(other));
	for (const bool hit_reads_the_event : {false, true, false}) {
		assert_true(cache.fresh(buffer));
		buffer.remap();
		if (hit_reads_the_event)
			assert_true(cache.has(other));
		assert_true(eventually([&] { return pins.live() == 1; }));
	}
}

TEST(revoke_ends_the_keys_once_the_last_holder_is_done)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	const vext_mr *mr = cache.get(buffer, remote_read);
	const uint32_t lkey = mr->lkey, rkey = mr->rkey;
	assert_ptr_equal(cache.get(buffer, remote_read), mr);
	assert_int_equal(cache_ops().revoke(cache, mr), EINPROGRESS);
	assert_false(cache.has(buffer, remote_read));
	char byte = 0;
	assert_true(pins.device->read(lkey, buffer.addr(), 1, &byte));
	assert_int_equal(pins.device->remote_read(rkey, buffer.addr(), 1, &byte),
			 device_is_verbs());

	assert_int_equal(cache_ops().revoke(cache, mr), 0);
	assert_int_equal(pins.live(), 0);
	assert_false(pins.device->read(lkey, buffer.addr(), 1, &byte));
	assert_false(pins.device->remote_read(rkey, buffer.addr(), 1, &byte));
}

TEST(a_put_may_come_from_another_thread_after_the_getter_has_ended)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	std::array<const vext_mr *, 5> held{};
	for (auto &mr : held)
		std::thread([&] { mr = cache.get(buffer); }).join();
	for (const vext_mr *mr : held) {
		assert_int_equal(cache_ops().flush(cache), 0);
		assert_int_equal(pins.live(), 1);
		assert_int_equal(cache.close(), EBUSY);
		cache.put(mr);
	}
	assert_int_equal(cache.stats().idle_bytes, buffer.length());
	assert_int_equal(cache_ops().flush(cache), 0);
	assert_int_equal(pins.live(), 0);
}

TEST(invalidate_reaches_a_miss_in_flight)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	pins.after_reg = [&](const vext_mr_request &) {
		std::thread([&] {
			REQUIRE(!cache_ops().invalidate(cache, buffer.addr(1), 1));
		}).join();
	};
	const vext_mr *mr = cache.get(buffer);
	assert_false(cache_ops().is_current(cache, mr));
	assert_false(cache.has(buffer));
	cache.put(mr);
	assert_int_equal(pins.live(), 0);
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_UNSTABLE], 1);
}

TEST(a_change_during_the_pin_makes_the_miss_pin_again)
{
	for (const uint64_t changes : {1, 1000}) {
		Pins pins;
		Buffer buffer;
		pins.after_reg = [&](const vext_mr_request &) {
			if (pins.regs <= changes)
				buffer.remap();
		};
		Cache cache(pins);
		cache.put(cache.get(buffer));
		pins.after_reg = nullptr;
		assert_int_equal(pins.live(), changes == 1);
		assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_UNSTABLE],
				 changes != 1);
		assert_true(cache.fresh(buffer));
	}
}

TEST(zero_pages_are_cached_although_pinning_replaces_them)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	assert_int_equal(madvise(buffer.addr(), buffer.length(), MADV_DONTNEED), 0);
	assert_int_equal(*static_cast<volatile char *>(buffer.addr()), 0);
	cache.put(cache.get(buffer));
	assert_true(cache.fresh(buffer));
	assert_int_equal(cache.stats().hits, 1);
	assert_int_equal(pins.live(), 1);
}

TEST(flush_and_close_wait_for_a_deregistration_in_flight)
{
	for (const bool closing : {false, true}) {
		Pins pins;
		std::atomic<bool> started{false};
		pins.before_dereg = [&](ibv_mr *) {
			started = true;
			std::this_thread::sleep_for(std::chrono::milliseconds(50));
			return 0;
		};
		Cache cache(pins);
		Buffer buffer;
		assert_true(cache.fresh(buffer));
		buffer.unmap();
		assert_true(eventually([&] { return started.load(); }));
		assert_int_equal(closing ? cache.close() : cache_ops().flush(cache), 0);
		assert_int_equal(pins.live(), 0);
	}
}

TEST(a_failed_deregistration_is_reported_and_tried_again)
{
	Pins pins;
	std::atomic<int> failure{EBUSY};
	pins.before_dereg = [&](ibv_mr *) { return failure.load(); };
	Cache cache(pins);
	const Buffer buffer;
	assert_int_equal(cache_ops().revoke(cache, cache.get(buffer)), EBUSY);
	assert_int_equal(cache_ops().flush(cache), EBUSY);
	assert_int_equal(cache.stats().pinned_bytes, buffer.length());
	failure = 0;
	assert_int_equal(cache_ops().flush(cache), 0);
	assert_int_equal(pins.live(), 0);

	// In the background there is nobody to tell until close.
	failure = EBUSY;
	assert_true(cache.fresh(buffer));
	munmap(buffer.addr(), page);
	assert_true(eventually([&] { return cache.stats().dereg_failures == 3; }));
	failure = 0;
	assert_int_equal(cache.close(), EIO);
	assert_int_equal(pins.live(), 0);
}

TEST(a_refused_close_leaves_the_cache_warm)
{
	Pins pins;
	Cache cache(pins);
	const Buffer held, idle;
	assert_true(cache.fresh(idle));
	const vext_mr *mr = cache.get(held);
	assert_int_equal(cache.close(), EBUSY);
	assert_true(cache.has(idle) && cache.has(held));
	cache.put(mr);
	assert_int_equal(cache.close(), 0);
	assert_int_equal(pins.live(), 0);
}

TEST(close_gives_back_every_descriptor_and_thread)
{
	Pins pins;
	const size_t fds = count_fds();
	{
		Cache cache(pins);
		assert_true(cache.fresh(Buffer()));
		assert_true(count_fds() > fds);
		assert_true(eventually([] { return count_library_threads() > 0; }));
	}
	assert_int_equal(count_fds(), fds);
	assert_true(eventually([] { return count_library_threads() == 0; }));
}

TEST(a_name_shares_a_cache_until_its_last_close)
{
	Pins pins, others;
	const Buffer buffer;
	Cache first(pins, {.name = "mpi", .max_regions = 7});
	Cache second(pins, {.name = "mpi", .max_regions = 9});
	Cache apart(pins, {.name = "storage"}), unnamed(pins);
	const vext_mr *mr = first.get(buffer);
	assert_true(second.has(buffer));
	assert_false(apart.has(buffer) || unnamed.has(buffer));
	assert_int_equal(second.stats().max_regions, 7);

	vext_mr_cache_attr attr{sizeof(attr),	VEXT_MR_CACHE_ORDERED_UNMAPS, "mpi", 0, 0,
				&pins.registrar};
	assert_fails_with(cache_ops().open(pins.device->pd(), &attr), EEXIST);
	attr.flags = 0;
	attr.registrar = &others.registrar;
	assert_fails_with(cache_ops().open(pins.device->pd(), &attr), EEXIST);

	// Another PD has names of its own.
	ibv_pd another{};
	vext_mr_cache *elsewhere = cache_ops().open(&another, &attr);
	assert_true(elsewhere && elsewhere != first);
	assert_int_equal(cache_ops().close(elsewhere), 0);

	assert_int_equal(first.close(), 0);
	assert_int_equal(second.close(), EBUSY);
	second.put(mr);
}

TEST(without_a_monitor_every_get_registers_and_every_put_deregisters)
{
	const Setting none("VEXT_MONITOR", "none");
	Pins pins;
	Cache cache(pins);
	Buffer buffer;
	for (uint64_t i = 1; i <= 3; i++) {
		assert_true(cache.fresh(buffer));
		assert_int_equal(pins.regs, i);
		assert_int_equal(pins.live(), 0);
		buffer.remap();
	}
	assert_int_equal(cache.stats().monitor, VEXT_MONITOR_NONE);
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_NO_MONITOR], 3);
	// The cache's own, which answers vext stat.
	assert_true(eventually([] { return count_library_threads() == 1; }));
}

TEST(a_reservation_is_bypassed_as_device_memory)
{
	// As a GPU's driver would, this registrar pins something other than the CPU's pages.
	Pins pins;
	const Buffer reservation, behind;
	pins.before_reg = [&](const vext_mr_request &request) {
		const_cast<vext_mr_request &>(request).addr = behind.addr();
		return 0;
	};
	assert_int_equal(mprotect(reservation.addr(), reservation.length(), PROT_NONE), 0);
	Cache cache(pins);
	cache.put(cache.get(reservation));
	assert_int_equal(pins.live(), 0);
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_DEVICE_MEMORY], 1);
}
