// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Limits bound what is kept, and a shortage makes every cache give way.
#include <array>
#include <thread>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"

using namespace test;

TEST(pins_stay_within_either_limit)
{
	admit_everything();
	for (const vext_mr_cache_attr attr :
	     {vext_mr_cache_attr{.max_bytes = 4 * page}, {.max_regions = 4}}) {
		Pins pins;
		Cache cache(pins, attr);
		const Buffer buffer(40 * page);
		for (size_t i = 0; i < 20; i++)
			assert_true(cache.fresh(buffer.addr(2 * i), page));
		assert_int_equal(pins.peak_bytes, 4 * page);
		assert_int_equal(cache.stats().evictions, 16);
		assert_int_equal(cache.stats().bypasses, 0);
		assert_true(cache.has(buffer.addr(38), page));
	}
}

TEST(an_entry_in_use_outlasts_those_used_once)
{
	admit_everything();
	Pins pins;
	Cache cache(pins, {.max_regions = 4});
	const Buffer hot, cold(100 * page);
	assert_true(cache.fresh(hot));
	for (size_t i = 0; i < 50; i++) {
		assert_true(cache.has(hot));
		assert_true(cache.fresh(cold.addr(2 * i), page));
	}
}

TEST(a_request_above_the_limit_succeeds_uncached_and_evicts_nothing)
{
	Pins pins;
	Cache cache(pins, {.max_bytes = 2 * page});
	const Buffer small(page), large(3 * page);
	assert_true(cache.fresh(small) && cache.fresh(large));
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_LIMIT], 1);
	assert_int_equal(pins.live(), 1);
	assert_true(cache.has(small));
}

TEST(held_entries_are_not_evicted)
{
	Pins pins;
	Cache cache(pins, {.max_regions = 1});
	const Buffer held, other;
	const vext_mr *mr = cache.get(held);
	assert_true(cache.fresh(other));
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_LIMIT], 1);
	assert_true(cache_ops().is_current(cache, mr));
	cache.put(mr);
}

TEST(dead_entries_make_room_before_live_ones)
{
	Pins pins;
	Cache cache(pins, {.max_regions = 2});
	const Buffer live, next;
	Buffer dead;
	assert_true(cache.fresh(live) && cache.fresh(dead));
	dead.unmap();
	assert_true(cache.fresh(next));
	assert_true(cache.has(live) && cache.has(next));
}

TEST(a_shortage_evicts_from_every_cache_but_no_more_than_needed)
{
	admit_everything();
	for (const int error : {ENOMEM, ENOSPC, EAGAIN, EIO, EPROTO, EFAULT}) {
		Pins pins;
		pins.before_reg = [&](const vext_mr_request &request) {
			return pins.bytes + request.length > 16 * page ? error : 0;
		};
		Cache idle(pins), busy(pins);
		const Buffer buffer(16 * page), wanted(3 * page);
		for (size_t i = 0; i < 16; i++)
			assert_true(idle.fresh(buffer.addr(i), page));
		assert_true(busy.fresh(wanted) && busy.has(wanted));
		assert_int_equal(idle.stats().evictions, 3);

		assert_true(busy.fresh(buffer));
		assert_int_equal(pins.live(), 1);
	}
}

TEST(the_environment_limits_all_caches_together_and_attributes_win)
{
	admit_everything();
	const Setting bytes("VEXT_MR_CACHE_MAX_BYTES", std::to_string(8 * page).c_str());
	const Setting regions("VEXT_MR_CACHE_MAX_REGIONS", "100");
	Pins pins, own_pins;
	Cache first(pins), second(pins), own(own_pins, {.max_bytes = 20 * page});
	assert_int_equal(first.stats().max_bytes, 8 * page);
	assert_int_equal(own.stats().max_bytes, 20 * page);
	assert_int_equal(own.stats().max_regions, 100);

	const Buffer buffer(40 * page);
	for (Cache *cache : {&own, &first, &second})
		for (size_t i = 0; i < 20; i++)
			assert_true(cache->fresh(buffer.addr(2 * i), page));
	assert_int_equal(pins.peak_bytes, 8 * page);
	assert_true(second.stats().regions >= 4);
	assert_int_equal(second.stats().bypasses, 0);
	assert_int_equal(own.stats().regions, 20);
}

TEST(a_shortage_waits_for_a_cache_that_is_closing)
{
	Pins pins;
	std::atomic<bool> closing{false};
	pins.before_reg = [&](const vext_mr_request &) { return pins.live() ? ENOMEM : 0; };
	pins.before_dereg = [&](ibv_mr *) {
		if (!closing.exchange(true))
			std::this_thread::sleep_for(std::chrono::milliseconds(100));
		return 0;
	};
	Cache leaving(pins), staying(pins);
	const Buffer buffer;
	assert_true(leaving.fresh(buffer));
	const std::jthread closer([&] { REQUIRE(leaving.close() == 0); });
	assert_true(eventually([&] { return closing.load(); }));
	assert_true(staying.fresh(buffer));
}

TEST(a_second_pin_that_does_not_fit_beside_the_first_evicts_nothing)
{
	Pins pins;
	const Buffer kept;
	Buffer changing;
	pins.before_reg = [&](const vext_mr_request &) { return pins.live() == 2 ? ENOMEM : 0; };
	pins.after_reg = [&](const vext_mr_request &) {
		if (pins.regs == 2)
			changing.remap();
	};
	Cache cache(pins);
	assert_true(cache.fresh(kept) && cache.fresh(changing));
	assert_true(cache.has(kept) && cache.has(changing));
}

TEST(memory_that_cannot_be_used_is_no_shortage)
{
	Pins pins;
	Cache cache(pins);
	const Buffer kept, read_only;
	assert_true(cache.fresh(kept));
	assert_int_equal(mprotect(read_only.addr(), page, PROT_READ), 0);
	assert_fails_with(cache_ops().get(cache, read_only.addr(), page, local, 0), EFAULT);
	assert_true(cache.has(kept));
}

TEST(a_request_of_exactly_the_devices_largest_size_is_cached_and_evicts_nothing)
{
	for (const int error : {EINVAL, ENOMEM, EIO, EFAULT, E2BIG, EOPNOTSUPP}) {
		Pins pins;
		pins.before_reg = [&](const vext_mr_request &request) {
			return request.length > 2 * page ? error : 0;
		};
		Cache cache(pins);
		const Buffer kept(page);
		Buffer buffer;
		assert_true(cache.fresh(kept));
		cache.put(cache.get(buffer.addr() + 16, 2 * page));
		assert_true(cache.has(buffer.addr() + 16, 2 * page) &&
			    cache.has(buffer.addr(1), page));
		assert_false(cache.has(buffer.addr(), 16));
		assert_true(cache.has(kept));
		buffer.remap();
		assert_true(cache.fresh(buffer.addr(1), page));
	}
}

TEST(an_idle_entry_ends_after_its_lifetime_and_a_held_one_does_not)
{
	using Clock = std::chrono::steady_clock;
	constexpr uint64_t lifetime_ms = 40;
	for (const bool by_variable : {false, true}) {
		const Setting variable("VEXT_MR_CACHE_MAX_IDLE", by_variable ? "40ms" : "1h");
		Pins pins;
		Cache cache(pins, {.max_idle_ms = by_variable ? 0 : lifetime_ms});
		const Buffer idle, held;
		// Twice, as an empty cache stops looking.
		for (int round = 0; round < 2; round++) {
			const vext_mr *mr = cache.get(held);
			assert_true(cache.fresh(idle));
			assert_true(eventually([&] { return pins.live() == 1; }));
			assert_true(cache_ops().is_current(cache, mr));
			const auto before_put = Clock::now();
			cache.put(mr);
			assert_true(eventually([&] { return pins.live() == 0; }));
			assert_true(Clock::now() - before_put >=
				    std::chrono::milliseconds(lifetime_ms));
		}
		assert_int_equal(cache.stats().evictions, 4);
	}
}

TEST(after_a_shortage_the_whole_page_is_registered)
{
	Pins pins;
	pins.before_reg = [&](const vext_mr_request &) { return pins.live() ? ENOMEM : 0; };
	Cache cache(pins);
	const Buffer first, second;
	assert_true(cache.fresh(first));
	cache.put(cache.get(second.addr() + 100, 100));
	assert_true(cache.has(second.addr(), page));
}
