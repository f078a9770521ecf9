// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// When a remote key ends.
#include <thread>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

TEST(a_remote_key_is_shared_while_it_is_held_and_ends_at_its_last_put)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	for (const unsigned access :
	     {remote_read, remote_write, local | IBV_ACCESS_REMOTE_ATOMIC}) {
		const vext_mr *first = cache.get(buffer, access),
			      *second = cache.get(buffer, access);
		assert_int_equal(first->rkey, second->rkey);
		assert_true(cache_ops().is_current(cache, first));
		cache.put(first);
		assert_int_equal(pins.live(), 1);
		std::thread([&] { cache.put(second); }).join();
		assert_int_equal(pins.live(), 0);
		assert_false(cache.has(buffer, access));
	}
}

TEST(a_remote_key_ends_at_the_put_of_a_batch_or_of_an_exclusive_hold)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	const vext_mr_slice one{buffer.addr(), page, 0, remote_write, 0}, slices[] = {one, one};
	for (const unsigned flags : {0U, unsigned{VEXT_MR_EXCLUSIVE}, unsigned{VEXT_MR_TIGHT}}) {
		const vext_mr *mrs[2];
		assert_int_equal(cache_ops().get_many(cache, slices, 2, flags, mrs), 0);
		assert_int_equal(cache_ops().put_many(cache, mrs, 2), 0);
		assert_int_equal(pins.live(), 0);
	}
}

TEST(a_remote_key_is_kept_only_for_one_who_asks)
{
	Pins pins;
	const Buffer buffer;
	{
		Cache cache(pins, {.flags = VEXT_MR_CACHE_KEEP_KEYS});
		assert_true(cache.fresh(buffer, remote_write) && cache.has(buffer, remote_write));
	}
	Cache cache(pins);
	const vext_mr *covering = cache.get(buffer, remote_write, VEXT_MR_COVER);
	const ibv_mr *kept = covering->mr;
	cache.put(covering);
	assert_true(cache.has(buffer.addr(), page, remote_write, VEXT_MR_COVER));

	// The kept key is not handed to one who expects it to end, and cannot keep that one alive.
	const vext_mr *ending = cache.get(buffer, remote_write);
	assert_ptr_not_equal(ending->mr, kept);
	covering = cache.get(buffer, remote_write, VEXT_MR_COVER);
	assert_ptr_equal(covering->mr, kept);
	cache.put(ending);
	assert_int_equal(pins.live(), 1);
	cache.put(covering);
}

TEST(keys_that_end_do_not_close_the_cache_to_what_it_would_keep)
{
	Pins pins;
	Cache cache(pins);
	const Buffer message, steady;
	for (size_t i = 0; i < operations(20000); i++)
		cache.put(cache.get(message, remote_write));
	assert_true(cache.fresh(steady) && cache.has(steady));
}

TEST(no_key_is_left_by_threads_that_share_it)
{
	admit_everything();
	Pins pins;
	Cache cache(pins);
	const Buffer buffer(page);
	std::vector<std::jthread> threads(3);
	for (auto &thread : threads)
		thread = std::jthread([&] {
			for (size_t i = 0, count = operations(20000); i < count; i++) {
				const vext_mr *mr = cache.get(buffer, remote_read);
				REQUIRE(moves_current_bytes(*pins.device, mr->lkey, buffer.addr(),
							    page));
				cache.put(mr);
			}
		});
	threads.clear();
	assert_int_equal(pins.live(), 0);
}

TEST(invalidate_and_evict_tell_of_a_key_that_did_not_end)
{
	Pins pins;
	Cache cache(pins, {.flags = VEXT_MR_CACHE_KEEP_KEYS});
	std::atomic<int> error{EIO};
	pins.before_dereg = [&](ibv_mr *) { return error.load(); };
	const Buffer buffer, other;
	for (const auto end : {cache_ops().invalidate, cache_ops().evict}) {
		error = EIO;
		assert_true(cache.fresh(buffer, remote_write));
		assert_int_equal(end(cache, buffer.addr(), page), EIO);
		assert_int_equal(end(cache, other.addr(), page), 0);
		error = 0;
		assert_int_equal(cache_ops().flush(cache), EIO);
		assert_int_equal(end(cache, buffer.addr(), page), 0);
		assert_int_equal(pins.live(), 0);
	}
}
