// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// UCX's own cache with the adapter preloaded. The tests named control_* run without it.
#include <sys/shm.h>
#include <sys/syscall.h>

extern "C" {
#include <ucp/api/ucp_version.h>
#include <ucs/memory/memtype_cache.h>
}

#include "subject.hpp"
#include "tests/matrix/machine.hpp"
#include "tests/races/crew.hpp"
#include "tests/support/user.hpp"

using namespace test;

namespace {

// Behind the back of UCX's hooks.
char *raw_map(void *at, size_t length, long flags = 0)
{
	const long addr = syscall(SYS_mmap, at, length, long{PROT_READ | PROT_WRITE},
				  MAP_PRIVATE | MAP_ANONYMOUS | flags, -1L, 0L);
	REQUIRE(addr != -1);
	return reinterpret_cast<char *>(addr);
}

void raw_remap(const Buffer &buffer)
{
	raw_map(buffer.addr(), buffer.length(), MAP_FIXED);
}

bool is_fresh_after_a_raw_remap(const Rcache &cache)
{
	const Buffer buffer;
	REQUIRE(cache.fresh(buffer));
	const uint64_t before = cache.registrations;
	REQUIRE(cache.fresh(buffer) && cache.registrations == before);
	raw_remap(buffer);
	return cache.fresh(buffer);
}

// Before 1.16, the cache's callback is not told.
void note_gpu_memory([[maybe_unused]] const Buffer &buffer)
{
#if UCP_API_MINOR < 16
	ucs_memory_info_t info{};
	ucs_memtype_cache_lookup(buffer.addr(), buffer.length(), &info); // this makes the record
	ucs_memtype_cache_update(buffer.addr(), buffer.length(), UCS_MEMORY_TYPE_CUDA, UINT8_MAX);
#endif
}

} // namespace

TEST(control_is_stale_after_a_raw_remap)
{
	assert_false(is_fresh_after_a_raw_remap(Rcache()));
}

TEST(a_raw_remap_is_seen_by_every_cache_and_after_the_last_has_gone)
{
	for (int round = 0; round < 2; round++) {
		const Rcache one, two;
		const Buffer buffer;
		assert_true(one.fresh(buffer) && two.fresh(buffer));
		raw_remap(buffer);
		assert_true(one.fresh(buffer) && two.fresh(buffer));
		assert_true(is_fresh_after_a_raw_remap(one));
	}
	assert_true(eventually([] { return count_library_threads() == 0; }));
}

TEST(a_raw_shmat_is_seen)
{
	const Rcache cache;
	const Buffer buffer;
	assert_true(cache.fresh(buffer) && cache.fresh(buffer));
	const int id = shmget(IPC_PRIVATE, buffer.length(), 0600);
	assert_ptr_equal(syscall(SYS_shmat, id, buffer.addr(), SHM_REMAP), buffer.addr());
	assert_int_equal(shmctl(id, IPC_RMID, nullptr), 0);
	assert_true(cache.fresh(buffer));
}

TEST(a_change_during_the_pin_is_seen)
{
	Rcache cache;
	const Buffer buffer;
	cache.after_pin = [&] {
		if (cache.registrations == 1)
			raw_remap(buffer);
	};
	assert_false(cache.fresh(buffer));
	assert_true(cache.fresh(buffer));
}

TEST(a_region_that_changes_as_it_is_merged_takes_the_merged_one_with_it)
{
	Rcache cache;
	const Buffer buffer;
	assert_true(cache.fresh(buffer.addr(), 2 * page));
	// Under userfaultfd the pages may go only after the event, and so after the next pin.
	cache.after_unpin = [&] {
		if (cache.registrations == 1)
			REQUIRE(syscall(SYS_madvise, buffer.addr(), page, MADV_DONTNEED) == 0);
	};
	assert_true(cache.fresh(buffer.addr(1), 2 * page));
	assert_true(cache.fresh(buffer.addr(), page));
	assert_int_equal(cache.registrations, 3);
	assert_int_equal(cache.merges, UCP_API_MINOR >= 18);
}

TEST(gpu_memory_and_caches_without_unmap_events_are_left_to_ucx)
{
	assert_false(is_fresh_after_a_raw_remap(Rcache(UCM_EVENT_MEM_TYPE_FREE)));

	// As a GPU's driver would, this pins something other than the CPU's pages.
	Rcache cache;
	const Buffer reservation, behind;
	cache.before_pin = [&](char *&addr) { addr = behind.addr(); };
	assert_int_equal(mprotect(reservation.addr(), reservation.length(), PROT_NONE), 0);
	for (int i = 0; i < 3; i++)
		ucs_rcache_region_put(cache.cache, cache.get(reservation.addr(), page));
	assert_int_equal(cache.registrations, 1);
}

TEST(threads_that_reuse_each_others_addresses_are_never_stale)
{
	const Rcache caches[2];
	run_crew(4, operations(20000), [&](size_t, Random &random) {
		const Rcache &cache = caches[random() % 2];
		char *addr = raw_map(nullptr, page);
		REQUIRE(cache.fresh(addr, page) && cache.fresh(addr, page));
		if (random() % 4 == 0)
			REQUIRE(!syscall(SYS_madvise, addr, page, MADV_DONTNEED) &&
				cache.fresh(addr, page));
		REQUIRE(syscall(SYS_munmap, addr, page) == 0);
	});
}

TEST(threads_that_create_caches_at_once_all_get_one)
{
	run_crew(2, operations(400), [](size_t, Random &) { REQUIRE(Rcache().status == UCS_OK); });
}

TEST(a_child_has_its_own_protection_and_leaves_the_parents_alone)
{
	const Rcache cache;
	assert_true(is_fresh_after_a_raw_remap(cache));
	in_child([] { REQUIRE(is_fresh_after_a_raw_remap(Rcache())); });
	assert_true(is_fresh_after_a_raw_remap(cache));
}

TEST(without_a_monitor_host_memory_is_used_once_and_gpu_memory_is_kept)
{
	const Setting none("VEXT_MONITOR", "none");
	const Rcache cache;
	const Buffer buffer;
	assert_true(cache.fresh(buffer) && cache.fresh(buffer));
	raw_remap(buffer);
	assert_true(cache.fresh(buffer));
	assert_int_equal(cache.registrations, 3);

	// As UCX's hooks record an allocation, and as libucp then names its type.
	const Rcache ucps(Rcache::host_events, "ucp_rcache");
	ucs_memory_type_t type = UCS_MEMORY_TYPE_CUDA;
	note_gpu_memory(buffer);
	for (int i = 0; i < 3; i++)
		ucs_rcache_region_put(ucps.cache, ucps.get(buffer.addr(), page, true, &type));
	assert_int_equal(ucps.registrations, 1);
}

TEST(a_hit_makes_no_system_call_but_one_probe)
{
	const Rcache cache;
	const Buffer buffer;
	const auto use = [&] {
		ucs_rcache_region_put(cache.cache, cache.get(buffer.addr(), page));
	};
	assert_int_equal(count_system_calls(use, use), monitor() == VEXT_MONITOR_USERFAULTFD);
}

TEST(the_matrix_has_no_stale_cell)
{
	admit_everything();
	matrix::on_prepared_machine([] {
		const bool watches_all = monitor() == VEXT_MONITOR_UMMUNOTIFY;
		matrix::Ucx cache;
		bool right = true;
		matrix::measure_all(cache, [&](const matrix::Change &, const matrix::Kind &kind,
					       const matrix::Cell &cell) {
			const bool watched =
				watches_all || matrix::userfaultfd_watches(kind.backing);
			right &= cell.verdict() == (watched ? "fresh" : "bypassed:never-hits");
		});
		return right;
	});
}

// run.sh preloads a libucp that gives a number of the other layout.
TEST(told_another_version_there_is_no_cache)
{
	const char *preloaded = std::getenv("LD_PRELOAD");
	skip_unless(preloaded && std::strstr(preloaded, "misnumbered"), "that libucp");
	assert_int_equal(Rcache().status, UCS_ERR_UNSUPPORTED);
}

// run.sh reads the line that this leads to.
TEST(statistics_count_look_ups_registrations_and_changes)
{
	const Rcache cache;
	assert_true(is_fresh_after_a_raw_remap(cache));
	Buffer buffer;
	assert_true(cache.fresh(buffer) && cache.fresh(buffer));
	buffer.remap();
	assert_true(cache.fresh(buffer) && cache.fresh(buffer));
}

// For test_adapters.py, which looks at this process and its line, and then closes its input.
TEST(statistics_outlast_a_process_that_ends_abruptly)
{
	skip_unless(std::getenv("VEXT_PRELOAD_STATS_FILE"), "a file for statistics");
	act_as_root(); // who has made the file
	const Rcache cache;
	assert_true(is_fresh_after_a_raw_remap(cache));
	std::puts("ready");
	std::cin.get();
	_exit(0);
}
