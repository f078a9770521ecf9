// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Device memory that is registered through a dma-buf.
#include <sys/resource.h>

#include <filesystem>

#include "accelerator.hpp"
#include "tests/support/process.hpp"

using namespace test;

TEST(one_export_serves_every_pd_and_is_closed_with_its_entries)
{
	Accelerator device(true);
	for (size_t pd = 1; pd < 4; pd++)
		device.cache.add_pd(pd);
	device.allocate(0, 8);
	const size_t fds = count_fds();
	for (int life = 1; life <= 3; life++) {
		device.allocate(0, 8);
		for (uint32_t pd = 0; pd < 8; pd++)
			assert_true(device.fresh(2, 3, pd % 4));
		assert_true(device.exported == life && device.cache.by_dmabuf == 4 * life);
	}
	assert_int_equal(cache_ops().remove_pd(device.cache, 2), 0);
	assert_int_equal(cache_ops().flush(device.cache), 0);
	assert_true(device.cache.by_address == 0 && count_fds() == fds);
}

TEST(another_pd_does_not_get_the_export_of_memory_that_has_been_freed)
{
	Accelerator device(true);
	device.cache.add_pd(1);
	for (uint32_t life = 0; life < 4; life++) {
		device.allocate(0);
		assert_true(device.fresh(0, 1, life % 2));
	}
	assert_int_equal(device.cache.stats().misses, 4);
}

TEST(a_pool_of_device_memory_is_exported_once_and_its_hits_ask_nobody)
{
	Accelerator device(true);
	device.cache.add_pd(1);
	device.allocate(0, 8);
	assert_non_null(cache_ops().add_pool(device.cache, device.addr(0), 8 * page, local, 0));
	device.cache.add_pd(2);
	const int before = device.identified;
	for (uint32_t pd = 0; pd < 3; pd++)
		assert_true(device.fresh(pd + 1, 2, pd));
	assert_true(device.identified == before && device.exported == 1 &&
		    device.cache.by_dmabuf == 3);
}

TEST(memory_that_is_not_to_be_kept_is_exported_all_the_same)
{
	Accelerator device(true);
	device.after_identify = [](int, vext_mr_extent &) { return EOPNOTSUPP; };
	device.allocate(0, 2);
	const size_t fds = count_fds();
	assert_true(device.fresh(1) && device.cache.by_dmabuf == 1 && device.cache.by_address == 0);
	assert_true(device.cache.live == 0 && count_fds() == fds);
}

TEST(it_goes_by_address_where_the_source_the_device_or_the_registrar_cannot)
{
	for (int obstacle = 0; obstacle < 5; obstacle++) {
		Accelerator device(true, {}, obstacle != 0);
		if (obstacle == 1)
			device.cache.before_dmabuf = [] { return EOPNOTSUPP; };
		if (obstacle >= 2)
			device.instead_of_export = [=](int &fd) {
				fd = obstacle == 3 ? 1 << 28 : -1;
				return obstacle == 2 ? EIO : 0;
			};
		device.allocate(0);
		const size_t fds = count_fds();
		assert_true(device.fresh(0) && device.fresh(0) && device.cache.by_address == 1);
		assert_int_equal(count_fds(), fds);
	}
}

TEST(a_full_bar_is_relieved_by_evicting)
{
	Accelerator device(true);
	device.cache.before_dmabuf = [&] { return device.cache.live >= 2 ? ENOMEM : 0; };
	device.cache.map_by_address = [](char *, const vext_mr_request &) { return EFAULT; };
	for (size_t i = 0; i < 6; i++)
		device.allocate(i);
	for (size_t i = 0; i < 6; i++)
		assert_true(device.fresh(i));
	assert_int_equal(device.cache.stats().misses, 6);
}

TEST(an_export_that_lacks_room_is_relieved_by_evicting)
{
	Accelerator device(true);
	const vext::Fd file(memfd_create("export", 0));
	assert_int_equal(ftruncate(file.get(), static_cast<off_t>(page)), 0);
	device.instead_of_export = [&](int &fd) {
		return device.cache.live >= 2 ? EMFILE : (fd = dup(file.get()), 0);
	};
	device.cache.map_by_address = [](char *, const vext_mr_request &) { return EFAULT; };
	for (size_t i = 0; i < 40; i++)
		device.allocate(i);
	const size_t fds = count_fds();
	for (size_t i = 0; i < 40; i++)
		device.cache.put(cache_ops().get(device.cache, device.addr(i), page, local, 0));
	assert_int_equal(device.cache.stats().misses, 40);

	// All were one open file, and each is closed all the same.
	assert_int_equal(cache_ops().flush(device.cache), 0);
	assert_int_equal(count_fds(), fds);
}

TEST(a_get_during_which_the_memory_is_replaced_gives_the_new)
{
	Accelerator device(true);
	device.allocate(0);
	device.cache.before_dmabuf = [&] {
		if (device.exported == 1)
			device.allocate(0);
		return 0;
	};
	device.cache.put(cache_ops().get(device.cache, device.addr(0), page, local, 0));
	assert_int_equal(device.exported, 2);
}

TEST(a_child_inherits_no_export)
{
	const auto files_of_allocations = [] {
		size_t count = 0;
		std::error_code ignored;
		for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd"))
			count += read_symlink(entry, ignored).string().starts_with("/memfd:alloc");
		return count;
	};
	Accelerator device(true);
	device.allocate(0);
	const vext_mr *mr = cache_ops().get(device.cache, device.addr(0), page, local, 0);
	assert_int_equal(files_of_allocations(), 2);
	in_child([&] { REQUIRE(files_of_allocations() == 1); });
	device.cache.put(mr);
}

TEST(flush_gives_memory_back_while_the_timer_waits_for_the_allocator)
{
	Accelerator device(true);
	std::mutex allocator;
	std::atomic<bool> timer_waits{false};
	device.after_identify = [&, us = gettid()](int error, vext_mr_extent &) {
		if (gettid() != us) {
			timer_waits = true;
			const std::lock_guard guard(allocator);
		}
		return error;
	};
	device.allocate(0);
	const size_t fds = count_fds();
	{
		const std::lock_guard guard(allocator);
		assert_true(device.fresh(0) && eventually([&] { return timer_waits.load(); }));
		assert_int_equal(cache_ops().flush(device.cache), 0);
		assert_true(device.cache.live == 0 && count_fds() == fds);
	}
	assert_int_equal(device.cache.close(), 0);
}

TEST(exports_take_only_a_share_of_the_programs_descriptors)
{
	in_child([] {
		const rlimit few{128, 128};
		REQUIRE(setrlimit(RLIMIT_NOFILE, &few) == 0);
		Accelerator device(true);
		for (size_t i = 0; i < 64; i++)
			device.allocate(i);
		const size_t fds = count_fds();
		for (size_t i = 0; i < 128; i++)
			REQUIRE(device.fresh(i % 64));
		REQUIRE(device.cache.by_dmabuf == 64 && count_fds() == fds + 128 / 8);
	});
}

TEST(get_dmabuf_checks_its_arguments_and_keeps_no_other_kind_of_file)
{
	Mapper cache, by_address_only({}, false);
	const vext::Fd file(memfd_create("plain", 0));
	assert_int_equal(ftruncate(file.get(), static_cast<off_t>(page)), 0);
	const auto get = cache_ops().get_dmabuf;
	assert_fails_with(get(nullptr, 0, file.get(), 0, page, 0, local, 0), EINVAL);
	assert_fails_with(get(cache, 1, file.get(), 0, page, 0, local, 0), EINVAL);
	assert_fails_with(get(cache, 0, -1, 0, page, 0, local, 0), EBADF);
	assert_fails_with(get(cache, 0, file.get(), 0, 0, 0, local, 0), EINVAL);
	assert_fails_with(get(cache, 0, file.get(), UINT64_MAX, 2, 0, local, 0), EINVAL);
	assert_fails_with(get(cache, 0, file.get(), 0, page, UINT64_MAX, local, 0), EINVAL);
	assert_fails_with(get(cache, 0, file.get(), 0, page, 0, local, 1U << 20), EINVAL);
	assert_fails_with(get(cache, 0, file.get(), 0, page, 0, local, VEXT_MR_LOOKUP), ENOENT);
	assert_fails_with(get(by_address_only, 0, file.get(), 0, page, 0, local, 0), EOPNOTSUPP);
	cache.put(get(cache, 0, file.get(), 0, page, 0, local, 0));
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_MEMORY_KIND], 1);
	assert_int_equal(cache.live, 0);
}

TEST(an_export_of_a_few_bytes_is_not_used_for_their_whole_page)
{
	Accelerator device(true);
	device.cache.add_pd(1);
	device.allocate(0);
	device.cache.map_by_address = [](char *, const vext_mr_request &) { return EFAULT; };
	device.cache.before_dmabuf = [&] { return device.exported == 1 ? EINVAL : 0; };
	const vext_mr *few = cache_ops().get(device.cache, device.addr(0) + 256, 64, local, 0);
	assert_int_equal(few->length, 64);
	device.cache.put(few);
	assert_true(device.fresh(0, 1, 1) && device.exported == 3);
}
