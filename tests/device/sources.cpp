// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <cstring>
#include <thread>

#include "accelerator.hpp"
#include "tests/support/process.hpp"

using namespace test;

TEST(a_source_that_reuses_its_ids_goes_stale_which_shows_that_these_tests_can_tell)
{
	Accelerator device;
	device.after_identify = [](int error, vext_mr_extent &extent) {
		return extent.id = 1, error;
	};
	device.allocate(0);
	assert_true(device.fresh(0));
	device.allocate(0);
	assert_false(device.fresh(0));
}

TEST(device_memory_hits_until_its_addresses_are_reused)
{
	// It is kept although it would not pay.
	const Setting by_default("VEXT_MR_CACHE_ADMISSION", nullptr);
	Accelerator device;
	for (int life = 0; life < 300; life++) {
		device.allocate(0, 4);
		assert_true(device.fresh(0, 4) && device.fresh(1, 2));
	}
	const vext_mr_cache_stats stats = device.cache.stats();
	assert_true(stats.hits == 300 && stats.misses == 300 && stats.invalidations == 299);
	assert_true(stats.device_bytes == 4 * page && stats.device_idle_bytes == 4 * page);
}

TEST(a_hit_checks_every_allocation_that_it_touches)
{
	for (size_t replaced = 0; replaced < 3; replaced++) {
		Accelerator device;
		for (size_t i = 0; i < 3; i++)
			device.allocate(2 * i, 2);
		assert_true(device.fresh(0, 6) && device.fresh(1, 4));
		const vext_mr *held = cache_ops().get(device.cache, device.addr(0), 1, local, 0);
		assert_int_equal(device.cache.by_address, 1);
		device.allocate(2 * replaced, 2);
		assert_true(device.fresh(1, 4));
		assert_false(cache_ops().is_current(device.cache, held));
		device.cache.put(held);
	}
}

TEST(an_entry_covers_no_other_allocation_of_its_page)
{
	Accelerator device;
	device.after_identify = [&](int error, vext_mr_extent &extent) {
		extent.addr = device.addr(0) + 512;
		extent.length = 1024;
		return error;
	};
	device.allocate(0);
	const vext_mr *mr = cache_ops().get(device.cache, device.addr(0) + 600, 8, local, 0);
	assert_true(mr->addr == device.addr(0) + 512 && mr->length == 1024);
	device.cache.put(mr);
}

TEST(memory_that_is_replaced_during_the_pin_is_not_kept)
{
	Accelerator device;
	device.allocate(0);
	device.after_pin = [&] {
		if (device.cache.by_address == 1)
			device.allocate(0);
	};
	device.cache.put(cache_ops().get(device.cache, device.addr(0), page, local, 0));
	assert_int_equal(device.cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_UNSTABLE], 1);
	assert_true(device.cache.live == 0 && device.fresh(0));
}

TEST(freed_memory_is_let_go_with_no_call_and_the_timer_then_rests)
{
	Accelerator device;
	for (int round = 0; round < 2; round++) {
		device.allocate(0);
		device.allocate(1);
		assert_true(device.fresh(0) && device.fresh(1));
		device.free(0);
		assert_true(eventually([&] { return device.cache.live == 1; }));
		device.free(1);
		assert_true(eventually([&] { return device.cache.live == 0; }));
		const int before = device.identified;
		usleep(300'000);
		assert_int_equal(device.identified, before);
	}
}

TEST(idle_device_memory_has_its_own_limit_and_leaves_that_of_host_memory_alone)
{
	Accelerator device(false, {.max_bytes = page, .max_device_idle_bytes = 4 * page});
	for (size_t i = 0; i < 5; i++)
		device.allocate(2 * i, 2);
	const vext_mr *held = cache_ops().get(device.cache, device.addr(0), 2 * page, local, 0);
	for (size_t i = 1; i < 5; i++)
		assert_true(device.fresh(2 * i, 2));
	assert_true(eventually([&] { return device.cache.live == 3; }));
	const vext_mr_cache_stats stats = device.cache.stats();
	assert_true(stats.bypasses == 0 && stats.max_device_idle_bytes == 4 * page);
	assert_true(stats.device_bytes == 6 * page && stats.device_idle_bytes == 4 * page);
	assert_true(cache_ops().is_current(device.cache, held));
	device.cache.put(held);
	assert_true(cache_ops().flush(device.cache) == 0 && device.cache.live == 0);
}

TEST(device_entries_count_against_max_regions)
{
	Accelerator device(false, {.max_regions = 2});
	for (size_t i = 0; i < 6; i++) {
		device.allocate(i);
		assert_true(device.fresh(i) && device.cache.live <= 2);
	}
	assert_int_equal(device.cache.stats().misses, 6);
}

TEST(a_source_that_declines_fails_or_talks_nonsense_costs_a_bypass)
{
	const std::function<int(int, vext_mr_extent &)> answers[] = {
		[](int, vext_mr_extent &) { return EOPNOTSUPP; },
		[](int, vext_mr_extent &) { return EIO; },
		[](int, vext_mr_extent &) { return -1; },
		[](int, vext_mr_extent &extent) { return extent = {}, 0; },
		[](int, vext_mr_extent &extent) { return extent.length = 0, 0; },
		[](int, vext_mr_extent &extent) { return extent.length = SIZE_MAX, 0; },
		[](int, vext_mr_extent &extent) { return extent.length = 1, 0; }};
	for (const auto &answer : answers) {
		Accelerator device;
		std::atomic<bool> broken{false};
		device.after_identify = [&](int error, vext_mr_extent &extent) {
			return broken ? answer(error, extent) : error;
		};
		device.allocate(0);
		assert_true(device.fresh(0));
		broken = true;
		for (int i = 0; i < 3; i++) {
			device.allocate(0);
			assert_true(device.fresh(0));
		}
		assert_int_equal(
			device.cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_DEVICE_MEMORY], 3);
		assert_int_equal(device.cache.close(), 0);
	}
}

TEST(a_range_with_a_freed_part_fails_and_leaves_nothing)
{
	Accelerator device;
	device.allocate(0);
	device.allocate(2);
	for (const size_t pages : {2, 3})
		assert_fails_with(
			cache_ops().get(device.cache, device.addr(0), pages * page, local, 0),
			EFAULT);
	assert_int_equal(device.cache.live, 0);
}

TEST(host_memory_is_cached_as_before_beside_a_source)
{
	Pins pins;
	Cache cache(pins);
	const vext_mr_source nobodys{sizeof(nobodys), "nobody's", nullptr,
				     [](void *, void *, vext_mr_extent *) { return ENOENT; }};
	assert_int_equal(cache_ops().add_source(cache, &nobodys), 0);
	Buffer buffer;
	assert_true(cache.fresh(buffer) && cache.fresh(buffer));
	buffer.remap();
	assert_true(cache.fresh(buffer));
	assert_int_equal(cache.stats().hits, monitor() != VEXT_MONITOR_NONE);
}

TEST(a_host_entry_never_stands_for_a_sources_memory)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer(2 * page);
	const auto second_page = [](void *its, void *address, vext_mr_extent *extent) {
		*extent = {extent->size, its, page, 1};
		return address >= its && address < static_cast<char *>(its) + page ? 0 : ENOENT;
	};
	const vext_mr_source source{sizeof(source), "mapped", buffer.addr(1), second_page};
	assert_true(cache.fresh(buffer));
	assert_int_equal(cache_ops().add_source(cache, &source), 0);
	assert_false(cache.has(buffer.addr(1), page));

	assert_true(cache.fresh(buffer));
	assert_false(cache.has(buffer.addr(1), page));
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_DEVICE_MEMORY], 1);
}

TEST(no_source_is_asked_and_no_mr_ends_while_earlier_exit_handlers_run)
{
	in_child([] {
		static Accelerator *device;
		std::atexit([] {
			const int before = device->identified;
			std::this_thread::sleep_for(std::chrono::milliseconds(600));
			_exit(device->identified != before || !device->cache.live);
		});
		device = new Accelerator(false, {.max_device_idle_bytes = 1});
		device->allocate(0);
		REQUIRE(device->fresh(0));
		std::exit(2);
	});
}

TEST(the_arguments_of_a_source_are_checked)
{
	const auto &ops = cache_ops();
	Accelerator device;
	const auto add = [&](const char *name, bool identifies = true) {
		vext_mr_source source = device.source;
		source.name = name;
		source.identify = identifies ? source.identify : nullptr;
		return ops.add_source(device.cache, &source);
	};
	assert_int_equal(ops.add_source(device.cache, nullptr), EINVAL);
	assert_true(add(nullptr) == EINVAL && add("") == EINVAL && add("x", false) == EINVAL);
	assert_int_equal(add(std::string(VEXT_MR_SOURCE_NAME_MAX, 'x').c_str()), ENAMETOOLONG);
	assert_int_equal(add("accelerator"), EEXIST);
	for (int i = 1; i < VEXT_MR_CACHE_MAX_SOURCES; i++)
		assert_int_equal(add(std::to_string(i).c_str()), 0);
	assert_int_equal(add("another"), ENOSPC);
	assert_int_equal(ops.remove_source(device.cache, "another"), ENOENT);
	assert_int_equal(ops.remove_source(device.cache, nullptr), EINVAL);
	assert_true(ops.remove_source(device.cache, "3") == 0 && add("another") == 0);
	in_child([&] { REQUIRE(add("child") == ESTALE && !ops.remove_source(device.cache, "1")); });
}

TEST(the_variable_must_name_extensions_that_are_sources)
{
	Pins pins;
	const vext_mr_cache_attr attr{.size = sizeof(attr), .registrar = &pins.registrar};
	for (const char *names : {"no-such-extension", " , vext-mmu-notify", "vext-mr-cache"}) {
		const Setting sources("VEXT_MR_CACHE_SOURCES", names);
		assert_fails_with(cache_ops().open(nullptr, &attr), EINVAL);
		assert_non_null(std::strstr(ibv_ext_last_error(), "VEXT_MR_CACHE_SOURCES"));
	}
}

TEST(a_source_is_removed_once_nothing_is_held_and_its_callbacks_have_returned)
{
	Accelerator device;
	std::atomic<bool> stall{false}, inside{false}, removed{false};
	device.after_identify = [&](int error, vext_mr_extent &) {
		if (stall.exchange(false)) {
			inside = true;
			usleep(100'000);
		}
		REQUIRE(!removed);
		return error;
	};
	device.allocate(0);
	const vext_mr *held = cache_ops().get(device.cache, device.addr(0), page, local, 0);
	assert_int_equal(cache_ops().remove_source(device.cache, "accelerator"), EBUSY);
	device.cache.put(held);
	stall = true;
	assert_true(eventually([&] { return inside.load(); })); // the timer
	assert_int_equal(cache_ops().remove_source(device.cache, "accelerator"), 0);
	removed = true;
	assert_true(device.cache.live == 0 && device.fresh(0) && device.cache.live == 0);
}

TEST(threads_free_and_use_device_memory_while_the_source_comes_and_goes)
{
	Accelerator device(true, {.max_regions = 3});
	device.cache.add_pd(1);
	const std::jthread changer([&](const std::stop_token &stop) {
		for (; !stop.stop_requested(); usleep(500)) {
			const int error = cache_ops().remove_source(device.cache, "accelerator");
			REQUIRE(error == EBUSY ||
				(!error && !cache_ops().add_source(device.cache, &device.source)));
		}
	});
	const auto work = [&](size_t place) {
		for (size_t i = 0; i < operations(20000); i++) {
			if (i % 5 == 0)
				device.allocate(place + i / 5 % 2);
			for (int use = 0; i > 5 && use < 2; use++)
				REQUIRE(device.fresh(place + i % 2, 1, i / 2 % 2));
		}
	};
	std::jthread first(work, 0), second(work, 2);
	first.join();
	second.join();
	assert_true(device.cache.stats().hits > 0);
}

TEST(a_key_that_is_revoked_during_another_gets_check_ends_with_that_get)
{
	Accelerator device;
	const vext_mr *first = nullptr;
	device.after_identify = [&, us = gettid()](int error, vext_mr_extent &) {
		if (gettid() == us && first)
			REQUIRE(cache_ops().revoke(device.cache, std::exchange(first, nullptr)) ==
				EINPROGRESS);
		return error;
	};
	device.allocate(0);
	first = cache_ops().get(device.cache, device.addr(0), page, local, 0);
	assert_null(cache_ops().get(device.cache, device.addr(0), page, local, VEXT_MR_LOOKUP));
	assert_int_equal(device.cache.live, 0);
}

TEST(a_remote_key_is_not_widened_to_its_allocation_and_one_that_does_not_fit_is_not_needed)
{
	Accelerator device;
	device.allocate(0, 8);
	const vext_mr *mr =
		cache_ops().get(device.cache, device.addr(2), page, remote_read, VEXT_MR_COVER);
	assert_int_equal(mr->length, page);
	device.cache.put(mr);

	const auto map = device.cache.map_by_address;
	device.cache.map_by_address = [&](char *place, const vext_mr_request &request) {
		return request.length > page ? ENOMEM : map(place, request);
	};
	assert_true(device.fresh(3) && device.fresh(3));
	assert_true(device.cache.stats().hits == 1 && device.cache.stats().evictions == 0);
}

TEST(a_full_bar_evicts_although_peermem_reports_it_as_a_bad_address)
{
	Accelerator device;
	const auto map = device.cache.map_by_address;
	device.cache.map_by_address = [&](char *place, const vext_mr_request &request) {
		return device.cache.live == 2 ? EFAULT : map(place, request);
	};
	for (size_t i = 0; i < 6; i++) {
		device.allocate(i);
		assert_true(device.fresh(i));
	}
	assert_int_equal(device.cache.stats().evictions, 4);
}
