// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The cache stops keeping what does not pay, and takes it up again when it would. Times come into
// that, so these tests count gets, and leave wide margins.
#include <sys/resource.h>
#include <sys/syscall.h>

#include <cstring>

#include "tests/monitors/client.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

constexpr const char *variable = "VEXT_MR_CACHE_ADMISSION";

uint64_t refused(Cache &cache)
{
	return cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_ADMISSION];
}

// Gives the buffer so many lives. The last use of each moves bytes.
void live(Cache &cache, Buffer &buffer, size_t lives, size_t uses)
{
	for (size_t life = 0; life < lives; life++) {
		buffer.remap();
		for (size_t use = 1; use < uses; use++)
			cache.put(cache.get(buffer));
		REQUIRE(cache.fresh(buffer));
	}
}

// Uses the buffer once in each life, until the cache has stopped admitting it.
void churn(Cache &cache, Buffer &buffer)
{
	const uint64_t before = refused(cache);
	for (size_t lives = 0; refused(cache) == before; lives++) {
		REQUIRE(lives < 5000);
		live(cache, buffer, 1, 1);
	}
}

// Discards a page beside the first of the buffer, until the condition holds.
bool discard_until(const Buffer &buffer, const std::function<bool()> &condition)
{
	return eventually([&] {
		for (int i = 0; i < 200; i++)
			REQUIRE(madvise(buffer.addr(2), page, MADV_DONTNEED) == 0);
		return condition();
	});
}

} // namespace

TEST(a_programs_first_buffers_are_cached_and_those_used_once_soon_are_not)
{
	const Setting by_default(variable, nullptr);
	Pins pins;
	Cache cache(pins);
	Buffer buffer(page);
	live(cache, buffer, 4, 2);
	assert_int_equal(cache.stats().hits, 4);

	churn(cache, buffer);
	assert_string_equal(cache_ops().bypass_name(VEXT_MR_BYPASS_ADMISSION), "admission");
}

// Beside the guest's slow pins, a watch costs so little that most are rightly admitted.
TEST(where_registering_is_quick_few_buffers_that_are_used_once_are_kept)
{
	const Setting by_default(variable, nullptr);
	Pins pins(open_counter());
	Cache cache(pins);
	Buffer buffer(page);
	for (int life = 0; life < 1000; life++) {
		buffer.remap();
		cache.put(cache.get(buffer));
	}
	assert_in_range(refused(cache), 500, 999);
}

TEST(a_buffer_that_pays_stays_and_does_not_hide_the_losses_of_others)
{
	const Setting by_default(variable, nullptr);
	Pins pins;
	Cache cache(pins);
	Buffer lasting(page), passing(page);
	for (size_t lives = 0; !refused(cache); lives++) {
		assert_true(lives < 5000);
		live(cache, passing, 1, 1);
		for (int use = 0; use < 50; use++)
			cache.put(cache.get(lasting));
	}
	assert_true(cache.has(lasting) && cache.fresh(lasting));
}

TEST(a_buffer_that_is_reused_is_taken_up_again_even_amid_churn)
{
	const Setting by_default(variable, nullptr);
	Pins pins;
	Cache cache(pins);
	Buffer lasting(page), passing(page);
	churn(cache, passing);
	for (size_t lives = 0; !cache.has(lasting); lives++) {
		assert_true(lives < 200000);
		live(cache, passing, 1, 1);
		cache.put(cache.get(lasting));
	}
	assert_true(cache.fresh(lasting));
}

TEST(a_large_buffer_gets_the_try_that_its_pins_have_paid_for)
{
	const Setting by_default(variable, nullptr);
	Pins pins(open_counter());
	Cache cache(pins);
	Buffer lasting(256 * page), passing(page);
	pins.before_reg = [](const vext_mr_request &request) {
		return request.length > page ? usleep(20000) : 0;
	};
	const auto pass = [&] {
		passing.remap();
		cache.put(cache.get(passing));
	};
	while (!refused(cache))
		pass();
	for (size_t uses = 0; !cache.has(lasting); uses++) {
		assert_true(uses < 100);
		for (int i = 0; i < 20; i++)
			pass();
		cache.put(cache.get(lasting));
	}
}

TEST(buffers_that_are_reused_often_are_never_refused)
{
	const Setting by_default(variable, nullptr);
	Pins pins;
	Cache cache(pins);
	Buffer buffer(page);
	live(cache, buffer, 200, 30);
	assert_int_equal(refused(cache), 0);
}

TEST(where_registering_is_slow_a_few_uses_pay)
{
	const Setting by_default(variable, nullptr);
	Pins pins;
	Cache cache(pins);
	Buffer buffer(page);
	churn(cache, buffer);
	// Of another size, so that the quick pins so far say nothing about it.
	Buffer slow(4 * page);
	pins.before_reg = [](const vext_mr_request &) { return usleep(2000); };
	live(cache, slow, 100, 3);
	const uint64_t before = refused(cache);
	live(cache, slow, 200, 3);
	assert_int_equal(refused(cache), before);
}

TEST(a_scan_that_is_larger_than_the_cache_gets_hits)
{
	const Setting by_default(variable, nullptr);
	Pins pins(open_counter());
	Cache cache(pins, {.max_regions = 8});
	const Buffer buffer(16 * page);
	for (size_t step = 0; cache.stats().hits < 16; step++) {
		assert_true(step < 1000000);
		cache.put(cache.get(buffer.addr(step % 16), page));
	}
}

TEST(entries_count_however_they_end)
{
	const Setting by_default(variable, nullptr);
	const Buffer buffer(page);
	const auto &ops = cache_ops();
	for (int way = 0; way < 4; way++) {
		Pins pins(open_counter());
		Cache cache(pins);
		for (size_t lives = 0; !refused(cache); lives++) {
			assert_true(lives < 100000);
			const vext_mr *mr = cache.get(buffer);
			assert_int_equal(way ? ops.put(cache, mr) : ops.revoke(cache, mr), 0);
			assert_false((way == 1 && ops.invalidate(cache, buffer.addr(), page)) ||
				     (way == 2 && ops.evict(cache, buffer.addr(), page)) ||
				     (way == 3 && ops.flush(cache)));
		}
	}
}

TEST(a_second_of_quiet_makes_up_for_any_loss)
{
	const Setting by_default(variable, nullptr);
	Pins pins(open_counter());
	Cache cache(pins);
	const size_t count = operations(20000);
	Buffer many(2 * count * page), hot(page);
	for (size_t i = 0; i < count; i++)
		cache.put(cache.get(many.addr(2 * i), page));
	many.unmap();
	assert_true(eventually([&] { return !pins.live(); }));
	sleep(1);
	cache.put(cache.get(hot));
	assert_true(cache.has(hot));
}

TEST(thrashing_under_memlock_is_counted)
{
	in_child([] {
		const rlimit limit{8 * mebibyte, 8 * mebibyte};
		REQUIRE(!setrlimit(RLIMIT_MEMLOCK, &limit));
		Pins pins(open_counter());
		Cache cache(pins);
		const Buffer buffer(8 * mebibyte);
		for (size_t turn = 0; turn < 16; turn++)
			cache.put(
				cache.get(buffer.addr() + turn % 4 * 2 * mebibyte + 16, mebibyte));
		const auto stats = cache.stats();
		REQUIRE(stats.wasted_evictions >= 8 && stats.memlock_limit == limit.rlim_cur);
	});
}

TEST(the_variable_turns_it_off_and_must_be_readable)
{
	Pins pins;
	{
		const Setting off(variable, " Off ");
		Cache cache(pins);
		Buffer buffer(page);
		live(cache, buffer, 300, 1);
		assert_int_equal(cache.stats().misses, 300);
	}
	const Setting bad(variable, "sometimes");
	const vext_mr_cache_attr attr{.size = sizeof(attr), .registrar = &pins.registrar};
	assert_fails_with(cache_ops().open(nullptr, &attr), EINVAL);
	assert_non_null(std::strstr(ibv_ext_last_error(), variable));
}

TEST(a_mapping_whose_other_traffic_is_slowed_is_let_go_for_a_while)
{
	skip_unless(monitor() == VEXT_MONITOR_USERFAULTFD, "userfaultfd");
	const Setting by_default(variable, nullptr);
	Pins pins;
	Cache cache(pins);
	Buffer noisy, quiet;
	assert_true(cache.fresh(noisy.addr(), page) && cache.fresh(quiet));
	assert_true(is_followed(noisy.addr()));
	assert_true(discard_until(noisy, [&] { return !is_followed(noisy.addr()); }));
	assert_false(cache.has(noisy.addr(), page));
	assert_true(cache.has(quiet));

	noisy.remap();
	assert_true(eventually([&] {
		REQUIRE(cache.fresh(noisy.addr(), page));
		return cache.has(noisy.addr(), page);
	}));
}

TEST(a_pool_keeps_its_key_when_its_mapping_is_let_go)
{
	skip_unless(monitor() == VEXT_MONITOR_USERFAULTFD, "userfaultfd");
	const Setting by_default(variable, nullptr);
	Pins pins;
	Cache cache(pins);
	const Buffer noisy;
	assert_non_null(cache_ops().add_pool(cache, noisy.addr(), page, local, 0));
	const vext_mr *mr = cache.get(noisy.addr(), page);
	assert_true(discard_until(noisy, [&] { return !is_followed(noisy.addr()); }));
	assert_true(cache_ops().is_current(cache, mr));
	cache.put(mr);
	assert_true(cache.fresh(noisy.addr(), page) && cache.stats().pool_bytes == page);
}

TEST(only_a_channel_that_asks_for_it_loses_its_watches_to_noise)
{
	skip_unless(monitor() == VEXT_MONITOR_USERFAULTFD, "userfaultfd");
	const Buffer buffer;
	Client plain, avoiding(VEXT_MMU_AVOID_NOISE);
	assert_non_null(plain.watch(buffer.addr()));
	assert_true(discard_until(buffer, [&] {
		avoiding.read_events();
		vext_mmu_watch *watch = avoiding.watch(buffer.addr());
		if (watch)
			avoiding.unwatch(watch);
		return !watch && errno == ECANCELED && avoiding.refusal == VEXT_MMU_REFUSED_NOISY;
	}));
	assert_true(plain.read_events() == 0 && plain.watch(buffer.addr(1)));

	// One event, though it fires two watches.
	assert_int_equal(madvise(buffer.addr(), 2 * page, MADV_DONTNEED), 0);
	assert_int_equal(plain.read_events(), 2);
	assert_true(plain.channel->delays == 1 && plain.channel->delay_ns > 0);
}

TEST(a_hit_does_not_give_up_its_cpu_to_wait_for_a_quick_registration)
{
	skip_unless(monitor() == VEXT_MONITOR_USERFAULTFD, "userfaultfd");
	const auto yields_at_a_shut_gate = [](const char *setting) {
		const Setting admission(variable, setting);
		Pins pins(open_counter());
		Cache cache(pins);
		const Buffer buffer;
		cache.put(cache.get(buffer));
		size_t yields = 0;
		const auto shut = [&](long number) {
			return number == SYS_ioctl ? EAGAIN : (yields++, 0);
		};
		intercept_system_calls({SYS_ioctl, SYS_sched_yield}, shut,
				       [&] { cache.put(cache.get(buffer)); });
		REQUIRE(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_UNSTABLE] == 1);
		return yields;
	};
	assert_true(yields_at_a_shut_gate("off") > 0);
	// A registration that was preempted counts as slow.
	assert_true(eventually([&] { return yields_at_a_shut_gate("on") == 0; }));
}
