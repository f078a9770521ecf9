// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Ways in which a cache can harm a program that runs well without it.
#include <sys/shm.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "util/fd.hpp"

using namespace test;

namespace {

// Holds up the first deregistration, as an allocator whose lock the program has would.
struct HeldUp {
	explicit HeldUp(Pins &pins)
	{
		pins.before_dereg = [this](ibv_mr *) {
			if (!began.exchange(true))
				REQUIRE(eventually([this] { return may_end.load(); }));
			return 0;
		};
	}

	std::atomic<bool> began{false}, may_end{false};
};

} // namespace

TEST(a_fork_flushes_a_cache_with_a_registrar_only_if_it_asks)
{
	for (const unsigned flags : {0U, unsigned{VEXT_MR_CACHE_FLUSH_ON_FORK}}) {
		Pins pins;
		Cache cache(pins, {.flags = flags});
		const Buffer idle, held;
		const vext_mr *mr = cache.get(held);
		assert_true(cache.fresh(idle));
		in_child([&] { REQUIRE(pins.live() == (flags ? 1 : 2)); });
		assert_true(cache_ops().is_current(cache, mr));
		cache.put(mr);
		assert_true(cache.fresh(idle) && cache.has(idle));
	}
}

TEST(a_fork_with_the_allocators_lock_held_does_not_hang)
{
	Pins pins;
	std::mutex allocator_lock;
	pins.before_dereg = [&](ibv_mr *) {
		const std::lock_guard guard(allocator_lock);
		return 0;
	};
	Cache cache(pins, {.flags = VEXT_MR_CACHE_FLUSH_ON_FORK});
	const Buffer buffer;
	assert_true(cache.fresh(buffer));
	{
		const std::lock_guard guard(allocator_lock);
		in_child([] {});
	}
	assert_true(eventually([&] { return pins.live() == 0; }));
}

TEST(evict_releases_only_idle_entries_in_the_range_and_gives_up_on_a_reaper_that_is_held_up)
{
	const auto &ops = cache_ops();
	Pins pins;
	HeldUp reaper(pins);
	Cache cache(pins);
	const Buffer buffer;
	const vext_mr *held = cache.get(buffer.addr(), page);
	for (size_t i = 1; i < 4; i++)
		assert_true(cache.fresh(buffer.addr(i), page));
	assert_int_equal(ops.evict(cache, buffer.addr(), 2 * page), ETIMEDOUT);
	assert_int_equal(ops.evict(cache, buffer.addr(), page), 0);
	reaper.may_end = true;
	assert_int_equal(ops.evict(cache, buffer.addr(2), 1), 0);
	assert_int_equal(pins.live(), 2);
	assert_true(ops.is_current(cache, held) && cache.has(buffer.addr(3), page));
	assert_int_equal(ops.evict(cache, nullptr, page), EINVAL);
	cache.put(held);
}

TEST(no_get_or_put_waits_for_a_reaper_that_is_held_up)
{
	admit_everything();
	Pins pins;
	HeldUp reaper(pins);
	uint64_t room = UINT64_MAX;
	pins.before_reg = [&](const vext_mr_request &) { return pins.live() < room ? 0 : ENOMEM; };
	Cache cache(pins, {.max_regions = 2});
	Buffer dead, changing;
	const Buffer buffer;
	assert_true(cache.fresh(dead));
	dead.unmap();
	assert_true(eventually([&] { return reaper.began.load(); }));

	// At the limit, with dead entries waiting, and when the device is short.
	for (size_t i = 0; i < 4; i++) {
		assert_true(cache.fresh(buffer.addr(i), page) && cache.fresh(changing));
		changing.remap();
	}
	assert_int_equal(cache.stats().bypasses, 0);
	room = 2;
	assert_true(cache.fresh(changing));
	assert_int_equal(cache_ops().revoke(cache, cache.get(buffer)), 0);
	room = 1;
	assert_fails_with(cache_ops().get(cache, buffer.addr(), page, local, 0), ENOMEM);
	reaper.may_end = true;
	assert_true(cache.fresh(buffer));
}

TEST(invalidate_and_evict_wait_for_a_release_that_the_reaper_has_begun)
{
	for (const auto call : {cache_ops().invalidate, cache_ops().evict}) {
		Pins pins;
		HeldUp reaper(pins);
		Cache cache(pins);
		Buffer buffer;
		assert_true(cache.fresh(buffer));
		buffer.remap();
		assert_true(eventually([&] { return reaper.began.load(); }));
		assert_int_equal(call(cache, buffer.addr(), page), ETIMEDOUT);
		reaper.may_end = true;
		assert_true(eventually([&] { return !call(cache, buffer.addr(), page); }));
		assert_int_equal(pins.live(), 0);
	}
}

TEST(without_the_module_nothing_of_shared_memory_is_kept)
{
	skip_unless(monitor() == VEXT_MONITOR_USERFAULTFD, "userfaultfd");
	Pins pins;
	Cache cache(pins);
	const int id = shmget(IPC_PRIVATE, page, 0600);
	void *attached = shmat(id, nullptr, 0);
	assert_true(cache.fresh(attached, page) && cache.fresh(attached, page));
	shmid_ds segment{};
	assert_true(!shmctl(id, IPC_STAT, &segment) && !shmctl(id, IPC_RMID, nullptr));
	assert_int_equal(segment.shm_nattch, 1);
	assert_int_equal(pins.live(), 0);
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_MEMORY_KIND], 2);
	assert_int_equal(shmdt(attached), 0);
}

TEST(a_refused_get_populates_and_evicts_nothing)
{
	for (const int error : {EFAULT, EACCES, EINVAL})
		for (const int sharing : {MAP_SHARED, MAP_PRIVATE, MAP_PRIVATE | MAP_ANONYMOUS}) {
			constexpr size_t pages = 64;
			const Buffer kept, sparse(pages * page);
			const vext::Fd file(memfd_create("sparse", MFD_CLOEXEC));
			assert_int_equal(ftruncate(file.get(), static_cast<off_t>(sparse.length())),
					 0);
			assert_ptr_equal(mmap(sparse.addr(), sparse.length(),
					      PROT_READ | PROT_WRITE, sharing | MAP_FIXED,
					      file.get(), 0),
					 sparse.addr());
			Pins pins;
			pins.before_reg = [&](const vext_mr_request &request) {
				return request.addr == kept.addr() ? 0 : error;
			};
			Cache cache(pins);
			assert_true(cache.fresh(kept));
			assert_fails_with(
				cache_ops().get(cache, sparse.addr(), sparse.length(), local, 0),
				error);
			std::array<unsigned char, pages> resident{};
			assert_int_equal(mincore(sparse.addr(), sparse.length(), resident.data()),
					 0);
			assert_int_equal(std::count(resident.begin(), resident.end(), 0), pages);
			assert_true(cache.has(kept));
		}
}

// mlock splits a mapping, and mremap needs its parts to have joined again.
TEST(a_mapping_can_grow_after_a_part_was_locked_and_used)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer(16 * page);
	assert_int_equal(syscall(SYS_mlock, buffer.addr(4), 4 * page), 0);
	assert_true(cache.fresh(buffer.addr(4), 4 * page));
	assert_int_equal(syscall(SYS_munlock, buffer.addr(4), 4 * page), 0);
	void *grown = mremap(buffer.addr(), buffer.length(), 2 * buffer.length(), MREMAP_MAYMOVE);
	assert_ptr_not_equal(grown, MAP_FAILED);
	assert_int_equal(munmap(grown, 2 * buffer.length()), 0);
}
