// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Limits that only root can set up, so these run in the guest alone.
#include <sys/stat.h>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/kernel_files.hpp"
#include "tests/support/process.hpp"

using namespace test;
using kernel::write_file;

namespace {

// Runs body as an unprivileged user while a kernel setting has another value.
void with_setting(const std::string &path, size_t value, const std::function<void()> &body)
{
	require_guest();
	const kernel::Setting setting(path, std::to_string(value));
	cache_ops();
	in_child([&] {
		become_unprivileged();
		body();
	});
}

} // namespace

TEST(buffers_mapped_one_by_one_do_not_use_up_the_programs_mappings)
{
	constexpr size_t max_map_count = 500, buffers = 2 * max_map_count;
	with_setting("/proc/sys/vm/max_map_count", max_map_count, [] {
		Pins pins(open_counter());
		Cache cache(pins);
		char *start = lonely_addresses(buffers * page);
		for (size_t i = buffers; i--;) {
			char *addr = start + i * page;
			REQUIRE(mmap(addr, page, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == addr);
			stamp(addr, page);
			cache.put(cache.get(addr, page));
		}
		REQUIRE(count_mappings() < max_map_count * 3 / 4);
		REQUIRE(cache.stats().misses > 50);
	});
}

TEST(buffers_that_are_replaced_among_cached_ones_do_not_use_up_the_programs_mappings)
{
	admit_everything();
	constexpr size_t max_map_count = 500, buffers = 2 * max_map_count;
	skip_unless(monitor() == VEXT_MONITOR_USERFAULTFD, "userfaultfd");
	with_setting("/proc/sys/vm/max_map_count", max_map_count, [] {
		Pins pins(open_counter());
		Cache cache(pins);
		const Buffer row(buffers * page);
		for (size_t i = 0; i < buffers; i++)
			cache.put(cache.get(row.addr(i), page));
		for (size_t i = 1; i < buffers; i += 2) {
			REQUIRE(mmap(row.addr(i), page, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
				     0) == row.addr(i));
			stamp(row.addr(i), page);
			cache.put(cache.get(row.addr(i), page));
		}
		REQUIRE(count_mappings() < max_map_count * 3 / 4);
	});
}

TEST(past_the_modules_cap_on_watches_gets_are_bypasses)
{
	const Setting module("VEXT_MONITOR", "ummunotify");
	with_setting("/sys/module/ummunotify/parameters/max_user_watches", 4, [] {
		Pins pins;
		Cache cache(pins);
		const Buffer buffer(10 * page);
		for (size_t i = 0; i < 10; i++)
			REQUIRE(cache.fresh(buffer.addr(i), page));
		REQUIRE(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_RESOURCES] == 6);
	});
}

TEST(dead_pins_do_not_bring_the_oom_killer_to_a_cgroup)
{
	admit_everything();
	require_guest();
	const std::string outer = "/sys/fs/cgroup/vext-" + std::to_string(getpid()),
			  inner = outer + "/job";
	assert_true(!mkdir(outer.c_str(), 0755) && !mkdir(inner.c_str(), 0755));
	write_file(inner + "/cgroup.procs", "0");
	with_setting(outer + "/memory.max", 48 * mebibyte, [] {
		const auto device = open_verbs();
		Cache cache(*device);
		REQUIRE(cache.stats().max_bytes == 24 * mebibyte);
		Buffer buffer(4 * mebibyte);
		for (int i = 0; i < 24; i++) {
			cache.put(cache.get(buffer));
			buffer.remap();
		}
		REQUIRE(cache.stats().misses == 24);
	});
	write_file("/sys/fs/cgroup/cgroup.procs", "0");
	assert_true(!rmdir(inner.c_str()) && !rmdir(outer.c_str()));
}

TEST(the_last_huge_page_can_be_used_again_at_once)
{
	require_guest();
	// Linux 6.12 never gives back some reservations that the matrix makes.
	const long reserved = kernel::number_after("/proc/meminfo", "HugePages_Rsvd:");
	with_setting("/proc/sys/vm/nr_hugepages", reserved + 1, [] {
		constexpr size_t length = 2 * mebibyte;
		Pins pins;
		Cache cache(pins);
		for (const int sharing : {MAP_PRIVATE, MAP_SHARED, MAP_PRIVATE}) {
			void *huge = mmap(nullptr, length, PROT_READ | PROT_WRITE,
					  sharing | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
			REQUIRE(huge != MAP_FAILED && cache.fresh(huge, page) && !pins.live());
			REQUIRE(!madvise(huge, length, MADV_DONTNEED) || !linux_is_at_least(5, 18));
			REQUIRE(cache.fresh(huge, length) && !munmap(huge, length));
		}
		REQUIRE(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_MEMORY_KIND] == 6);
	});
}

TEST(the_default_leaves_half_of_the_devices_regions)
{
	const auto device = open_verbs();
	ibv_device_attr attr{};
	assert_int_equal(ibv_query_device(device->pd()->context, &attr), 0);
	assert_int_equal(Cache(*device).stats().max_regions, std::min(attr.max_mr / 2, 1 << 18));
}

TEST(read_only_memory_is_cached_for_reading_and_refused_for_writing)
{
	const auto device = open_verbs();
	Cache cache(*device);
	const Buffer buffer;
	assert_int_equal(mprotect(buffer.addr(), buffer.length(), PROT_READ), 0);
	for (int i = 0; i < 2; i++) {
		const vext_mr *mr = cache.get(buffer, 0);
		assert_true(moves_current_bytes(*device, mr->lkey, buffer.addr(), buffer.length()));
		cache.put(mr);
		assert_fails_with(cache_ops().get(cache, buffer.addr(), page, local, 0), EFAULT);
	}
	assert_int_equal(cache.stats().hits, 1);
	assert_int_equal(mprotect(buffer.addr(), buffer.length(), PROT_READ | PROT_WRITE), 0);
	assert_true(cache.fresh(buffer, 0));
}
