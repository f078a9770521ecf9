// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <sys/syscall.h>

#include <future>
#include <thread>

#include "nics.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

bool is_whole(const vext_mr *mr, const Buffer &pool)
{
	return mr->addr == pool.addr() && mr->length == pool.length();
}

void require_hits_without_system_calls(Nics &nics, const Buffer &pool)
{
	const auto slices = page_slices(pool, Nics::count);
	std::vector<const vext_mr *> mrs(slices.size());
	const auto use = [&] {
		REQUIRE(cache_ops().get_many(nics, slices.data(), slices.size(), 0, mrs.data()) ==
			0);
		REQUIRE(cache_ops().put_many(nics, mrs.data(), mrs.size()) == 0);
		nics.put(cache_ops().get(nics, pool.addr(1) + 8, 100, 0, 0));
		nics.put(cache_ops().get(nics, pool.addr(2), page, remote_write, VEXT_MR_COVER));
	};
	const vext_mr_cache_stats before = nics.stats();
	const uint64_t regs = nics.regs();
	// A first hit takes the lock, and reads what the module has said of new neighbours.
	REQUIRE(count_system_calls(use, use) == 0);
	REQUIRE(nics.fresh(slices) && nics.regs() == regs);
	REQUIRE(nics.stats().hits - before.hits == 3 * slices.size() + 4);
}

void use_pools_of_each_kind()
{
	const int file = memfd_create("pool", 0);
	REQUIRE(ftruncate(file, static_cast<off_t>(16 * page)) == 0);
	for (const int flags :
	     {MAP_PRIVATE | MAP_ANONYMOUS, MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED}) {
		Nics nics(2);
		Buffer pool(16 * page);
		pool.map(flags, flags & MAP_ANONYMOUS ? -1 : file);
		vext_mr_pool *added = nics.add_pool(pool, remote_write);
		REQUIRE(nics.add(2) == 2 && nics.add(3) == 3 && nics.live() == 4);
		require_hits_without_system_calls(nics, pool);
		const vext_mr_cache_stats stats = nics.stats();
		REQUIRE(stats.misses + stats.bypasses + stats.idle_bytes == 0 && stats.pools == 1);
		REQUIRE(stats.pool_bytes == 4 * pool.length() &&
			stats.pinned_bytes == stats.pool_bytes);
		REQUIRE(cache_ops().remove_pool(nics, added) == 0 && nics.live() == 0);
		REQUIRE(nics.stats().pools + nics.stats().pool_bytes == 0);
	}
	close(file);
}

} // namespace

TEST(any_monitor_a_slice_of_any_kind_of_pool_costs_no_system_call)
{
	use_pools_of_each_kind();
}

TEST(pools_work_where_userfaultfd_is_denied)
{
	in_child([] {
		const Setting automatic("VEXT_MONITOR", nullptr);
		deny_system_calls({SYS_userfaultfd}, EPERM);
		use_pools_of_each_kind();
	});
}

TEST(any_monitor_a_pool_gives_no_remote_right_that_was_not_asked_for)
{
	Nics nics(1);
	const Buffer pool;
	nics.add_pool(pool, remote_write);
	const auto get = [&](unsigned access, unsigned flags) {
		const vext_mr *mr = cache_ops().get(nics, pool.addr(1), 64, access, flags);
		const vext_mr *batched = nics.get(slice(pool.addr(1), 64, 0, access), flags);
		REQUIRE(batched->access == mr->access &&
			is_whole(batched, pool) == is_whole(mr, pool));
		REQUIRE(nics.is_fresh(mr, slice(pool.addr(1), 64)));
		const std::pair result{mr->access, is_whole(mr, pool)};
		nics.put(mr);
		nics.put(batched);
		return result;
	};
	for (const unsigned access : {0U, local, local | IBV_ACCESS_RELAXED_ORDERING})
		assert_true(get(access, 0) == std::pair(remote_write, true));
	assert_true(get(remote_write, VEXT_MR_COVER) == std::pair(remote_write, true));
	assert_int_equal(nics.regs(), 1);
	assert_true(get(remote_read, VEXT_MR_COVER) == std::pair(remote_read, true));
	assert_true(get(local, 0) == std::pair(remote_write, true));
	assert_int_equal(nics.regs(), 2);

	assert_true(get(remote_write, 0) == std::pair(remote_write, false));
	assert_true(get(local, VEXT_MR_TIGHT) == std::pair(local, false));
	assert_true(get(local, VEXT_MR_EXCLUSIVE) == std::pair(local, false));
	assert_true(get(local, 0) == std::pair(remote_write, true));
}

TEST(any_monitor_a_pool_without_local_write_does_not_serve_a_request_for_it)
{
	Nics nics(1);
	const Buffer pool;
	nics.add_pool(pool, 0);
	for (const unsigned access : {0U, local, 0U}) {
		const vext_mr *mr = cache_ops().get(nics, pool.addr(1), page, access, 0);
		assert_int_equal(mr->access, access);
		assert_int_equal(is_whole(mr, pool), !access);
		nics.put(mr);
	}
}

TEST(any_monitor_a_pool_has_exactly_its_bytes_and_may_share_a_page_with_another)
{
	Nics nics(1);
	const Buffer buffer;
	const auto add = [&](size_t offset, size_t length) {
		return cache_ops().add_pool(nics, buffer.addr() + offset, length, remote_read, 0);
	};
	assert_true(add(100, 200) && add(300, page));
	assert_fails_with(add(0, 101), EEXIST);
	assert_fails_with(add(150, 1), EEXIST);
	assert_fails_with(add(0, 3 * page), EEXIST);
	const std::array<size_t, 3> cases[] = {{100, 200, 200}, {300, 8, page}, {299, 2, page}};
	for (const auto &[offset, length, covered] : cases) {
		const vext_mr *mr = cache_ops().get(nics, buffer.addr() + offset, length, local, 0);
		const bool across = offset == 299;
		assert_int_equal(mr->access, across ? local : remote_read);
		assert_true(across || mr->length == covered);
		nics.put(mr);
	}
}

TEST(any_monitor_a_pools_arguments_are_checked)
{
	Nics nics(1), other(1);
	const Buffer buffer;
	const auto &ops = cache_ops();
	assert_fails_with(ops.add_pool(nullptr, buffer.addr(), page, local, 0), EINVAL);
	assert_fails_with(ops.add_pool(nics, nullptr, page, local, 0), EINVAL);
	assert_fails_with(ops.add_pool(nics, buffer.addr(), 0, local, 0), EINVAL);
	assert_fails_with(ops.add_pool(nics, buffer.addr(), SIZE_MAX, local, 0), EINVAL);
	assert_fails_with(ops.add_pool(nics, buffer.addr(), page, local, 1), EINVAL);
	assert_fails_with(ops.add_pool(nics, buffer.addr(), page, IBV_ACCESS_ZERO_BASED, 0),
			  EINVAL);
	assert_fails_with(ops.add_pool(nics, buffer.addr(), 2 * buffer.length(), local, 0), EFAULT);
	assert_int_equal(nics.live() + nics.stats().pools, 0);
	vext_mr_pool *pool = nics.add_pool(buffer);
	assert_int_equal(ops.remove_pool(other, pool), EINVAL);
	assert_int_equal(ops.remove_pool(nics, nullptr), EINVAL);
	assert_int_equal(ops.remove_pool(nics, pool), 0);
	assert_int_equal(ops.remove_pool(nics, pool), EINVAL);
}

TEST(any_monitor_a_pool_larger_than_an_mr_is_registered_in_pieces)
{
	for (const int error : {EINVAL, ENOMEM, EIO}) {
		Nics nics(2);
		const Buffer pool(50 * page);
		const auto limit = [error](size_t pages) {
			return [=](const vext_mr_request &each) {
				return each.length > pages * page ? error : 0;
			};
		};
		nics[1].before_reg = limit(20);
		nics[2].before_reg = limit(8);
		vext_mr_pool *added = nics.add_pool(pool, remote_write);
		assert_true(nics.add(2) == 2 && nics.add(3) == 3);
		assert_true(nics[0].live() == 1 && nics[1].live() == 4 && nics[2].live() == 7);
		assert_int_equal(nics.stats().pool_bytes, 4 * pool.length());
		require_hits_without_system_calls(nics, pool);

		const vext_mr_slice across = slice(pool.addr(7), 2 * page, 2);
		const vext_mr *mr = nics.get(across);
		assert_true(mr->access == local && nics.is_fresh(mr, across));
		nics.put(mr);
		require_hits_without_system_calls(nics, pool);

		assert_int_equal(cache_ops().invalidate(nics, pool.addr(), pool.length()), 0);
		assert_true(nics.fresh(page_slices(pool, 4)));
		assert_int_equal(cache_ops().remove_pool(nics, added), 0);
		assert_int_equal(nics.live(), 0);
	}
}

TEST(any_monitor_an_add_that_fails_leaves_nothing_behind)
{
	Nics nics(2);
	const Buffer first, second;
	const auto refuse_second = [&](const vext_mr_request &each) {
		return each.addr == second.addr() ? EACCES : 0;
	};
	nics[1].before_reg = refuse_second;
	assert_fails_with(cache_ops().add_pool(nics, second.addr(), page, local, 0), EACCES);
	assert_int_equal(nics.live() + nics.stats().pools, 0);

	nics[1].before_reg = nullptr;
	nics[2].before_reg = refuse_second;
	nics.add_pool(first);
	nics.add_pool(second);
	uint32_t index = 0;
	assert_int_equal(cache_ops().add_pd(nics, nics.pd(2), &index), EACCES);
	assert_true(nics[2].live() == 0 && nics.live() == 4 && nics.stats().pds == 2);
}

TEST(any_monitor_nothing_evicts_a_pool)
{
	Nics nics(1, {.flags = VEXT_MR_CACHE_FLUSH_ON_FORK,
		      .max_bytes = page,
		      .max_regions = 1,
		      .max_idle_ms = 1});
	const Buffer pool, other;
	nics.add_pool(pool);
	assert_true(nics.fresh(page_slices(other, 1)));
	assert_true(eventually([&] { return nics.live() == 1; }));
	assert_int_equal(cache_ops().evict(nics, pool.addr(), pool.length()), 0);
	assert_int_equal(cache_ops().flush(nics), 0);
	in_child([] {});
	nics[0].before_reg = [](const vext_mr_request &) { return ENOMEM; };
	assert_fails_with(cache_ops().get(nics, other.addr(), page, local, 0), ENOMEM);
	assert_true(nics.fresh(page_slices(pool, 1), VEXT_MR_LOOKUP));
}

TEST(a_pool_comes_before_the_entries_under_it_and_leaves_them_true)
{
	Nics nics(4);
	Buffer pool(8 * page);
	assert_true(nics.fresh(page_slices(pool, 4)));
	const vext_mr *held = nics.get(slice(pool.addr(), page));
	vext_mr_pool *added = nics.add_pool(pool, remote_write);
	require_hits_without_system_calls(nics, pool);
	assert_true(nics.is_fresh(held, slice(pool.addr(), page)));
	assert_int_equal(cache_ops().remove_pool(nics, added), 0);
	nics.put(held);
	assert_true(nics.fresh(page_slices(pool, 4), VEXT_MR_LOOKUP));
	pool.remap();
	assert_true(nics.fresh(page_slices(pool, 4)));
}

TEST(a_pool_comes_first_on_a_cpu_that_has_only_used_the_entry_under_it)
{
	Nics nics(1);
	const Buffer pool;
	const auto on_each_cpu = [&](unsigned access) {
		for (unsigned cpu = 0; cpu < std::thread::hardware_concurrency(); cpu++)
			std::thread([&] {
				cpu_set_t one{};
				CPU_SET(cpu, &one);
				sched_setaffinity(0, sizeof(one), &one);
				// A get that takes the lock finds out which CPU this is.
				cache_ops().get(nics, pool.addr(), 1, remote_read, VEXT_MR_LOOKUP);
				const vext_mr *batched = nics.get(slice(pool));
				REQUIRE(batched->access == access);
				nics.put(batched);
			}).join();
	};
	on_each_cpu(local);
	nics.add_pool(pool, remote_write);
	on_each_cpu(remote_write);
}

// The module reports these calls, though pinned pages stay.
TEST(any_monitor_a_pool_whose_pages_stay_keeps_its_keys)
{
	Nics nics(2);
	const Buffer pool(64 * page);
	nics.add_pool(pool, remote_write);
	assert_int_equal(madvise(pool.addr(), pool.length(), MADV_PAGEOUT), 0);
	for (const int protection : {int{PROT_READ}, PROT_READ | PROT_WRITE})
		assert_int_equal(mprotect(pool.addr(), pool.length(), protection), 0);
	in_child([] {});
	assert_int_equal(cache_ops().flush(nics), 0);
	assert_true(nics.fresh(page_slices(pool, 2)));
	assert_true(nics.regs() == 2 && nics.live() == 2);
}

TEST(any_monitor_a_dead_pools_pointer_names_no_newer_pool)
{
	Nics nics(1), others(1);
	const Buffer pool;
	vext_mr_pool *dead = nics.add_pool(pool), *foreign = others.add_pool(pool);
	assert_int_equal(cache_ops().remove_pool(nics, dead), 0);
	nics.add_pool(pool);
	assert_int_equal(cache_ops().remove_pool(nics, dead), EINVAL);
	assert_int_equal(cache_ops().remove_pool(nics, foreign), EINVAL);
	assert_int_equal(nics.live(), 1);
}

TEST(any_monitor_a_revoked_pool_key_ends_and_the_next_get_makes_another)
{
	Nics nics(1);
	const Buffer pool;
	nics.add_pool(pool, remote_write);
	assert_int_equal(cache_ops().revoke(nics, nics.get(slice(pool.addr(), page))), 0);
	assert_int_equal(nics.live(), 0);
	assert_true(nics.fresh(page_slices(pool, 1)));
	assert_int_equal(nics.regs(), 2);
}

TEST(any_monitor_held_slices_keep_a_pool_and_its_cache_and_close_ends_it)
{
	Nics nics(2);
	const Buffer pool, other;
	vext_mr_pool *added = nics.add_pool(pool), *idle = nics.add_pool(other);
	const vext_mr *held = nics.get(slice(pool.addr(), page, 1));
	assert_int_equal(cache_ops().remove_pool(nics, added), EBUSY);
	assert_int_equal(cache_ops().remove_pd(nics, 1), EBUSY);
	assert_int_equal(nics.close(), EBUSY);
	assert_int_equal(cache_ops().remove_pool(nics, idle), 0);
	assert_true(nics.fresh(page_slices(pool, 2), VEXT_MR_LOOKUP));
	nics.put(held);
	assert_int_equal(nics.close(), 0);
	assert_int_equal(nics.live(), 0);
}

TEST(any_monitor_a_childs_pool_is_dead_and_its_parents_goes_on)
{
	Nics nics(2);
	const Buffer pool;
	vext_mr_pool *added = nics.add_pool(pool);
	const vext_mr_slice one = slice(pool, 1);
	const vext_mr *held = nics.get(one);
	in_child([&] {
		const auto &ops = cache_ops();
		const vext_mr *mr = held;
		uint32_t index = 0;
		stamp(pool.addr(), pool.length());
		REQUIRE(ops.get_many(nics, &one, 1, 0, &mr) == ESTALE && !mr);
		REQUIRE(!ops.add_pool(nics, pool.addr(), page, local, 0) && errno == ESTALE);
		REQUIRE(ops.add_pd(nics, nics.pd(2), &index) == ESTALE);
		REQUIRE(!ops.put_many(nics, &held, 1) && !ops.remove_pool(nics, added));
		REQUIRE(!ops.remove_pd(nics, 1) && nics.live() == 2);
	});
	nics.put(held);
	assert_true(nics.fresh(page_slices(pool, 2)));
}

TEST(any_monitor_a_failing_add_does_not_wait_for_one_who_got_its_first_piece)
{
	Nics nics(2);
	const Buffer pool;
	const vext_mr *early = nullptr;
	nics[1].before_reg = [&](const vext_mr_request &) {
		early = std::async(std::launch::async, [&] { return nics.get(slice(pool)); }).get();
		return EACCES;
	};
	assert_fails_with(cache_ops().add_pool(nics, pool.addr(), pool.length(), local, 0), EACCES);
	assert_true(nics.is_fresh(early, slice(pool)) && !cache_ops().is_current(nics, early));
	nics.put(early);
	assert_int_equal(nics.live(), 0);
}

TEST(any_monitor_remove_pool_fails_while_an_earlier_key_is_stuck)
{
	Nics nics(1);
	const Buffer pool;
	std::atomic<int> refusal{EPERM};
	nics[0].before_dereg = [&](ibv_mr *) { return refusal.load(); };
	vext_mr_pool *added = nics.add_pool(pool, remote_write);
	assert_int_equal(cache_ops().revoke(nics, nics.get(slice(pool))), EPERM);
	assert_int_equal(cache_ops().remove_pool(nics, added), EPERM);
	refusal = 0;
	assert_true(cache_ops().flush(nics) == 0 && nics.live() == 0);
}

TEST(removing_a_pool_or_a_pd_does_not_wait_for_the_release_of_another_buffer)
{
	Nics nics(2);
	Buffer pool, other(page);
	std::atomic<bool> reaping{false}, removed{false};
	nics[0].before_dereg = [&](ibv_mr *mr) {
		if (mr->addr == other.addr())
			REQUIRE(eventually([&] { return reaping = true, removed.load(); }));
		return 0;
	};
	vext_mr_pool *added = nics.add_pool(pool);
	assert_true(nics.fresh({slice(other)}));
	other.unmap();
	assert_true(eventually([&] { return reaping.load(); }));
	assert_true(!cache_ops().remove_pd(nics, 1) && !cache_ops().remove_pool(nics, added));
	removed = true;
	assert_int_equal(nics.close(), 0);
}

TEST(a_slice_is_served_where_a_second_key_to_the_pool_does_not_fit)
{
	Nics nics(1);
	const Buffer pool(8 * page);
	nics[0].before_reg = [&](const vext_mr_request &each) {
		return nics[0].bytes + each.length > 12 * page ? ENOMEM : 0;
	};
	nics.add_pool(pool);
	for (size_t i = 0; i < 6; i++)
		assert_true(
			nics.fresh({slice(pool.addr(i % 3), page, 0, remote_read)}, VEXT_MR_COVER));
	assert_int_equal(nics.stats().hits, 3);
}

TEST(any_monitor_a_piece_that_is_invalidated_while_it_is_pinned_is_pinned_again)
{
	Nics nics(1);
	const Buffer pool;
	nics[0].after_reg = [&](const vext_mr_request &) {
		const auto invalidate = [&] {
			return cache_ops().invalidate(nics, pool.addr(), 1);
		};
		REQUIRE(nics.regs() > 1 || std::async(std::launch::async, invalidate).get() == 0);
	};
	nics.add_pool(pool);
	assert_true(nics.fresh(page_slices(pool, 1), VEXT_MR_LOOKUP));
}
