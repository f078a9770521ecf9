// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Bad arguments get the errno that names the cause, leak nothing, and leave the cache usable.
#include <array>
#include <cstring>
#include <thread>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"

using namespace test;

TEST(the_table_needs_no_device_and_is_whole)
{
	const auto *ops = &cache_ops();
	assert_int_equal(ops->header.size, sizeof(*ops));
	assert_true(IBV_EXT_HAS_OP(ops, invalidation_name));
	assert_ptr_equal(ibv_get_device_ext_ops(nullptr, VEXT_MR_CACHE_OPS), ops);
	assert_string_equal(ops->monitor_name(VEXT_MONITOR_UMMUNOTIFY), "ummunotify");
	assert_string_equal(ops->bypass_name(VEXT_MR_BYPASS_LIMIT), "limit");
	assert_null(
		ops->bypass_name(static_cast<vext_mr_bypass_reason>(VEXT_MR_BYPASS_GPU_HMM + 1)));
	assert_string_equal(ops->invalidation_name(VEXT_MR_INVALIDATED_REVOKED), "revoked");
}

TEST(open_refuses_bad_attributes)
{
	Pins pins;
	const vext_mr_cache_attr good{sizeof(good), 0, nullptr, 0, 0, &pins.registrar};
	const auto refused = [](const vext_mr_cache_attr &attr, int error, const char *word) {
		assert_fails_with(cache_ops().open(nullptr, &attr), error);
		assert_non_null(std::strstr(ibv_ext_last_error(), word));
	};
	assert_fails_with(cache_ops().open(nullptr, nullptr), EINVAL);
	auto attr = good;
	attr.size = 0;
	refused(attr, EINVAL, "size");
	attr = good;
	attr.flags = 1 << 9;
	refused(attr, EINVAL, "flag");
	attr = good;
	attr.name = "";
	refused(attr, EINVAL, "name");
	const std::string long_name(VEXT_MR_CACHE_NAME_MAX, 'x');
	attr.name = long_name.c_str();
	refused(attr, ENAMETOOLONG, "name");

	// An older caller's struct ends before the registrar.
	attr = good;
	attr.size = offsetof(vext_mr_cache_attr, registrar);
	refused(attr, EINVAL, "PD");

	attr = good;
	auto registrar = pins.registrar;
	attr.registrar = &registrar;
	registrar.dereg = nullptr;
	refused(attr, EINVAL, "dereg");
	registrar.size = 0;
	refused(attr, EINVAL, "size");
}

TEST(a_newer_struct_is_taken_while_its_tail_is_zero)
{
	Pins pins;
	struct {
		vext_mr_cache_attr attr;
		uint64_t tail;
	} newer{{sizeof(newer), 0, nullptr, 0, 0, &pins.registrar}, 1};
	assert_fails_with(cache_ops().open(nullptr, &newer.attr), E2BIG);
	newer.tail = 0;
	vext_mr_cache *cache = cache_ops().open(nullptr, &newer.attr);
	assert_non_null(cache);
	assert_int_equal(cache_ops().close(cache), 0);
}

TEST(query_writes_only_as_much_as_the_caller_has)
{
	Pins pins;
	Cache cache(pins);
	assert_true(cache.fresh(Buffer()));
	struct {
		vext_mr_cache_stats stats;
		uint64_t tail;
	} newer{{.bypasses = 42}, 1};
	assert_int_equal(
		cache_ops().query(cache, &newer.stats, offsetof(vext_mr_cache_stats, bypasses)), 0);
	assert_int_equal(newer.stats.misses, 1);
	assert_int_equal(newer.stats.bypasses, 42);
	assert_int_equal(cache_ops().query(cache, &newer.stats, sizeof(newer)), E2BIG);
	newer.tail = 0;
	assert_int_equal(cache_ops().query(cache, &newer.stats, sizeof(newer)), 0);
	assert_int_equal(cache_ops().query(cache, &newer.stats, 0), EINVAL);
	assert_int_equal(cache_ops().query(cache, nullptr, sizeof(newer.stats)), EINVAL);
}

TEST(every_call_refuses_a_null_cache)
{
	const auto &ops = cache_ops();
	const Buffer buffer;
	const vext_mr mr{};
	vext_mr_cache_stats stats{};
	assert_fails_with(ops.get(nullptr, buffer.addr(), 1, local, 0), EINVAL);
	assert_int_equal(ops.put(nullptr, &mr), EINVAL);
	assert_int_equal(ops.revoke(nullptr, &mr), EINVAL);
	assert_false(ops.is_current(nullptr, &mr));
	assert_int_equal(ops.invalidate(nullptr, buffer.addr(), 1), EINVAL);
	assert_int_equal(ops.flush(nullptr), EINVAL);
	assert_int_equal(ops.query(nullptr, &stats, sizeof(stats)), EINVAL);
	assert_int_equal(ops.close(nullptr), EINVAL);
}

TEST(bad_ranges_are_refused_even_inside_a_cached_entry)
{
	const auto &ops = cache_ops();
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	assert_true(cache.fresh(buffer) && cache.fresh(buffer, remote_read));
	const std::pair<char *, size_t> ranges[] = {
		{nullptr, page},	 {buffer.addr(), 0},
		{buffer.addr(1), 0},	 {buffer.addr(1), SIZE_MAX},
		{buffer.addr(1), -page}, {reinterpret_cast<char *>(-2), 1}};
	for (const auto &[addr, length] : ranges) {
		assert_fails_with(ops.get(cache, addr, length, local, 0), EINVAL);
		assert_fails_with(ops.get(cache, addr, length, remote_read, 0), EINVAL);
		assert_int_equal(ops.invalidate(cache, addr, length), EINVAL);
	}
	assert_fails_with(ops.get(cache, buffer.addr(), page, local, 1 << 30), EINVAL);
	assert_true(cache.has(buffer));
	assert_int_equal(pins.regs, 2);
}

TEST(a_range_with_a_hole_is_efault_and_evicts_nothing)
{
	Pins pins;
	Cache cache(pins, {.max_regions = 1});
	const Buffer kept, holed;
	assert_true(cache.fresh(kept));
	munmap(holed.addr(1), page);
	assert_fails_with(cache_ops().get(cache, holed.addr(), holed.length(), local, 0), EFAULT);
	assert_fails_with(cache_ops().get(cache, holed.addr(1), 1, local, 0), EFAULT);
	assert_fails_with(cache_ops().get(cache, holed.addr(), size_t{1} << 36, local, 0), EFAULT);
	assert_true(cache.has(kept));
}

TEST(a_registrars_error_is_passed_on)
{
	Pins pins;
	Cache cache(pins, {.max_regions = 1});
	const Buffer buffer;
	for (const int error : {EACCES, ENOMEM, ENOSPC, EAGAIN}) {
		pins.before_reg = [&](const vext_mr_request &) { return error; };
		assert_fails_with(cache_ops().get(cache, buffer.addr(), page, local, 0), error);
	}
	pins.before_reg = nullptr;
	assert_true(cache.fresh(buffer) && cache.has(buffer));
}

TEST(a_handle_that_is_not_held_is_refused)
{
	const auto &ops = cache_ops();
	Pins pins;
	Cache cache(pins), other(pins);
	const Buffer buffer;
	assert_true(other.fresh(buffer));
	const vext_mr *mr = cache.get(buffer);
	assert_int_equal(ops.put(cache, nullptr), EINVAL);
	assert_int_equal(ops.put(other, mr), EINVAL);
	assert_int_equal(ops.revoke(other, mr), EINVAL);
	assert_false(ops.is_current(other, mr));
	cache.put(mr);
	assert_int_equal(ops.put(cache, mr), EINVAL);
	assert_int_equal(ops.revoke(cache, mr), EINVAL);

	// The refused puts have not used up this hold.
	assert_ptr_equal(cache.get(buffer), mr);
	assert_int_equal(cache.close(), EBUSY);
	assert_int_equal(ops.revoke(cache, mr), 0);
	assert_int_equal(ops.put(cache, mr), EINVAL);
}

TEST(a_copy_of_a_handle_is_refused)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	const vext_mr *mr = cache.get(buffer);
	// Only the first is aligned as a handle is, so that the rest of its cache line is read.
	alignas(64) const vext_mr copies[] = {*mr, *mr};
	for (const vext_mr &copy : copies) {
		assert_int_equal(cache_ops().put(cache, &copy), EINVAL);
		assert_int_equal(cache_ops().revoke(cache, &copy), EINVAL);
		assert_false(cache_ops().is_current(cache, &copy));
	}
	// Nor does one pass that has what we keep behind the struct too.
	alignas(64) std::array<char, 64> line{};
	std::memcpy(line.data(), mr, line.size());
	const auto *whole = reinterpret_cast<const vext_mr *>(line.data());
	assert_int_equal(cache_ops().put(cache, whole), EINVAL);
	assert_false(cache_ops().is_current(cache, whole));
	cache.put(mr);
}

TEST(a_second_put_is_refused_whichever_threads_are_involved)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	const vext_mr *mr = nullptr;
	std::thread([&] { mr = cache.get(buffer); }).join();
	for (const int expected : {0, EINVAL})
		std::thread([&] { REQUIRE(cache_ops().put(cache, mr) == expected); }).join();
	assert_true(cache.has(buffer));
}
