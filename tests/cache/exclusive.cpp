// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Several registrations of one region, and gets that share theirs with nobody.
#include <set>
#include <thread>
#include <vector>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"

using namespace test;

TEST(an_exclusive_hold_excludes_every_other_and_is_excluded_by_any)
{
	constexpr unsigned shared = 0, exclusive = VEXT_MR_EXCLUSIVE;
	for (const unsigned first_flags : {shared, exclusive})
		for (const unsigned second_flags : {shared, exclusive}) {
			Pins pins;
			Cache cache(pins);
			const Buffer buffer;
			// It has been shared before, so that a get could find it without the lock.
			assert_true(cache.fresh(buffer) && cache.fresh(buffer));
			const vext_mr *first = cache.get(buffer, local, first_flags);
			const vext_mr *second = cache.get(buffer, local, second_flags);
			const bool apart = first_flags || second_flags;
			assert_int_equal(first->lkey != second->lkey, apart);
			assert_int_equal(pins.regs, 1 + apart);
			for (const vext_mr *mr : {first, second}) {
				assert_true(cache_ops().is_current(cache, mr));
				assert_true(moves_current_bytes(*pins.device, mr->lkey,
								buffer.addr(), buffer.length()));
				cache.put(mr);
			}
			assert_int_equal(cache_ops().put(cache, second), EINVAL);
			assert_int_equal(cache.stats().idle_bytes, pins.regs * buffer.length());
		}
}

TEST(a_window_of_exclusive_gets_is_registered_once_and_dies_with_its_pages)
{
	admit_everything();
	constexpr size_t window = 40;
	Pins pins;
	Cache cache(pins);
	Buffer buffer(page);
	for (int round = 0; round < 3; round++) {
		std::set<const vext_mr *> held;
		for (size_t i = 0; i < window; i++)
			held.insert(cache.get(buffer, local, VEXT_MR_EXCLUSIVE));
		assert_int_equal(held.size(), window);
		assert_false(cache.has(buffer.addr(), page, local, VEXT_MR_EXCLUSIVE));
		for (const vext_mr *mr : held)
			std::thread([&] { cache.put(mr); }).join();
	}
	assert_int_equal(pins.regs, window);
	assert_int_equal(cache.stats().regions, window);
	buffer.remap();
	assert_true(cache.fresh(buffer.addr(), page, local, VEXT_MR_EXCLUSIVE));
	assert_int_equal(cache.stats().invalidations, window);
	assert_true(eventually([&] { return pins.live() == 1; }));
}

TEST(an_idle_registration_is_found_however_many_are_held)
{
	admit_everything();
	Pins pins(open_counter());
	Cache cache(pins, {.max_bytes = UINT64_MAX});
	const Buffer buffer(page);
	std::vector<const vext_mr *> held(1000);
	for (const vext_mr *&mr : held)
		mr = cache.get(buffer, local, VEXT_MR_EXCLUSIVE);
	for (int i = 0; i < 100; i++)
		cache.put(cache.get(buffer, local, i % 2 ? VEXT_MR_EXCLUSIVE : 0));
	assert_int_equal(pins.regs, held.size() + 1);
	for (const vext_mr *mr : held)
		cache.put(mr);
}

TEST(a_region_is_still_watched_after_its_first_registration_has_gone)
{
	Pins pins;
	Cache cache(pins, {.flags = VEXT_MR_CACHE_KEEP_KEYS});
	Buffer buffer;
	const vext_mr *first = cache.get(buffer);
	assert_true(cache.fresh(buffer, remote_read));
	assert_int_equal(cache_ops().revoke(cache, first), 0);
	assert_true(cache.has(buffer, remote_read));
	buffer.remap();
	assert_true(cache.fresh(buffer, remote_read));
}

TEST(a_change_while_a_second_registration_is_made_leaves_neither_stale)
{
	Pins pins;
	Buffer buffer;
	pins.after_reg = [&](const vext_mr_request &) {
		if (pins.regs == 2)
			buffer.remap();
	};
	Cache cache(pins);
	assert_true(cache.fresh(buffer));
	const vext_mr *mr = cache.get(buffer, remote_read);
	assert_true(moves_current_bytes(*pins.device, mr->lkey, buffer.addr(), page));
	cache.put(mr);
	assert_true(cache.fresh(buffer, remote_read) && cache.fresh(buffer));
}

TEST(a_tight_get_has_its_own_rights_and_at_first_its_own_bytes)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	const auto registered = [&](size_t offset, unsigned access) {
		const vext_mr *mr = cache.get(buffer.addr() + offset, 10, access, VEXT_MR_TIGHT);
		REQUIRE(mr->access == access);
		const size_t length = mr->mr->length;
		cache.put(mr);
		return length;
	};
	assert_int_equal(registered(7, local), 10);
	assert_int_equal(registered(7, 0), 10);
	assert_int_equal(registered(8, local), page);
	assert_int_equal(registered(900, local), page);
	assert_int_equal(pins.regs, 3);
}
