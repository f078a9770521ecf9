// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Built with -fno-exceptions: ranges, const memory, error codes, and the plain C functions.
#include <string>

#include <infiniband/vext_mr_cache.hpp>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"

using namespace test;

TEST(ranges_and_const_memory_are_taken_and_an_array_still_goes_with_a_length)
{
	Pins pins(open_counter());
	vext::Cache cache(nullptr, {.registrar = &pins.registrar});
	const std::vector<double> numbers(1000);
	const std::string text(100, 'x');
	char array[64] = {};
	constexpr unsigned exact = IBV_ACCESS_REMOTE_READ;
	assert_int_equal(cache.get(numbers, exact)->length, 8000);
	assert_int_equal(cache.get(text.c_str(), 10, exact)->length, 10);
	assert_int_equal(cache.get(array, 16, exact)->length, 16);
	const std::array slices{vext::slice(numbers, exact), vext::slice(text, exact)};
	assert_int_equal(cache.get_many(slices)[1].length, 100);
	const vext::Pool pool = cache.add_pool(numbers, exact);
	assert_ptr_equal(pool.pieces()[0].addr, numbers.data());
}

TEST(a_failure_sets_the_code_and_gives_something_empty)
{
	Pins pins;
	std::error_code code;
	assert_true(!vext::Cache(nullptr, {}, code) && code.value() == EINVAL);
	vext::Cache cache(nullptr, {.registrar = &pins.registrar}, code);
	assert_true(cache && !code);

	Buffer hole;
	hole.unmap();
	const vext_mr_slice bad = vext::slice(hole.addr(), page, local);
	assert_true(!cache.get(bad, 0, code) && code.value() == EFAULT);
	assert_true(!cache.get(bad, VEXT_MR_LOOKUP, code) && !code);
	assert_true(!cache.add_pool(hole.addr(), page, local, code) && code.value() == EFAULT);
	assert_true(!cache.add_pd(nullptr, code) && code.value() == EINVAL);
	vext::Batch batch;
	cache.get_many(batch, &bad, 1, 0, code);
	assert_true(batch.empty() && code.value() == EFAULT);
}

TEST(the_plain_functions_do_what_the_table_does_in_a_child_too)
{
	Pins pins;
	const Buffer buffer;
	const vext_mr_cache_attr attr{.size = sizeof(attr), .registrar = &pins.registrar};
	vext_mr_cache *cache = vext_mr_cache_open(nullptr, &attr);
	const vext_mr *mr = vext_mr_cache_get(cache, buffer.addr(), page, local, 0);
	assert_true(mr && moves_current_bytes(*pins.device, mr->lkey, buffer.addr(), page));
	in_child([&] {
		REQUIRE(!vext_mr_cache_get(cache, buffer.addr(), page, local, 0) &&
			errno == ESTALE);
		REQUIRE(!vext_mr_cache_is_current(cache, mr) &&
			vext_mr_cache_flush(cache) == ESTALE);
		REQUIRE(!vext_mr_cache_put(cache, mr) && !vext_mr_cache_close(cache));
	});
	assert_int_equal(vext_mr_cache_put(nullptr, mr), EINVAL);
	assert_true(!vext_mr_cache_put(cache, mr) && !vext_mr_cache_close(cache));
	assert_string_equal(vext_mmu_notify_monitor_name(VEXT_MONITOR_NONE), "none");
}
