// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <algorithm>
#include <cstring>
#include <thread>

#include "nics.hpp"
#include "tests/support/process.hpp"

using namespace test;

TEST(a_batch_asks_one_probe_for_each_mapping)
{
	Nics nics(4);
	const Buffer buffer(64 * page), other(64 * page);
	std::vector<vext_mr_slice> slices;
	for (uint32_t i = 0; i < 128; i++)
		slices.push_back(slice((i % 2 ? buffer : other).addr(i / 2), page, i % 4));
	std::vector<const vext_mr *> mrs(slices.size());
	assert_true(nics.fresh(slices));
	const auto batch = [&] {
		REQUIRE(cache_ops().get_many(nics, slices.data(), slices.size(), 0, mrs.data()) ==
			0);
		REQUIRE(cache_ops().put_many(nics, mrs.data(), mrs.size()) == 0);
	};
	assert_int_equal(count_system_calls(batch, batch),
			 monitor() == VEXT_MONITOR_USERFAULTFD ? 2 : 0);
	assert_int_equal(nics.stats().hits, 2 * slices.size());
}

TEST(a_batch_finds_a_slice_that_has_changed_silently)
{
	Nics nics(2);
	const Buffer same;
	Buffer changing;
	const std::vector slices{slice(same, 0), slice(changing, 1), slice(same, 1)};
	assert_true(nics.fresh(slices) && nics.fresh(slices));
	changing.attach_segment();
	assert_true(nics.fresh(slices));
	assert_int_equal(nics.regs(), 4);
}

TEST(only_the_changed_slices_of_a_batch_are_registered_again)
{
	Nics nics(2);
	const Buffer same;
	Buffer changing;
	const std::vector slices{slice(same, 0), slice(changing, 1), slice(same, 1),
				 slice(changing, 1)};
	for (int i = 0; i < 5; i++) {
		assert_true(nics.fresh(slices));
		changing.remap();
	}
	assert_int_equal(nics.regs(), 2 + 5);
}

TEST(any_monitor_a_failed_batch_holds_nothing_and_gives_its_slices_error)
{
	Nics nics(3);
	const Buffer buffer;
	Buffer hole;
	hole.unmap();
	nics[2].before_reg = [](const vext_mr_request &) { return EACCES; };
	const std::pair<vext_mr_slice, int> cases[] = {
		{slice(hole), EFAULT},
		{slice(buffer, 2), EACCES},
		{slice(buffer, 3), EINVAL},
		{slice(buffer, 1U << 31), EINVAL},
		{slice(buffer.addr(), 0), EINVAL},
		{slice(nullptr, page), EINVAL},
		{slice(buffer.addr(), SIZE_MAX), EINVAL},
		{{buffer.addr(), page, 0, local, 1}, EINVAL}};
	for (const auto &[bad, error] : cases) {
		const std::array slices{slice(buffer, 0), slice(buffer, 1), bad, slice(buffer, 0)};
		const vext_mr garbage{};
		std::array mrs{&garbage, &garbage, &garbage, &garbage};
		assert_int_equal(cache_ops().get_many(nics, slices.data(), 4, 0, mrs.data()),
				 error);
		assert_non_null(std::strstr(ibv_ext_last_error(), "slice 2 of 4"));
		assert_int_equal(std::count(mrs.begin(), mrs.end(), nullptr), 4);
		assert_int_equal(cache_ops().flush(nics), 0);
		assert_int_equal(nics.live(), 0);
	}
}

TEST(any_monitor_a_batchs_arguments_are_checked)
{
	Nics nics(1);
	const Buffer buffer;
	const vext_mr_slice one = slice(buffer);
	const vext_mr *mr = nullptr;
	assert_int_equal(cache_ops().get_many(nics, nullptr, 0, 0, nullptr), 0);
	assert_int_equal(cache_ops().put_many(nics, nullptr, 0), 0);
	assert_int_equal(cache_ops().get_many(nullptr, &one, 1, 0, &mr), EINVAL);
	assert_int_equal(cache_ops().get_many(nics, nullptr, 1, 0, &mr), EINVAL);
	assert_int_equal(cache_ops().get_many(nics, &one, 1, 0, nullptr), EINVAL);
	assert_int_equal(cache_ops().get_many(nics, &one, 1, 1U << 20, &mr), EINVAL);
	assert_int_equal(cache_ops().get_many(nics, &one, 1, VEXT_MR_LOOKUP, &mr), ENOENT);
	assert_int_equal(cache_ops().put_many(nics, nullptr, 1), EINVAL);
	assert_int_equal(nics.regs(), 0);
}

TEST(any_monitor_put_many_goes_on_past_a_bad_handle_on_any_thread)
{
	Nics nics(2);
	const Buffer buffer;
	const std::array<const vext_mr *, 3> mrs{nics.get(slice(buffer, 0)), nullptr,
						 nics.get(slice(buffer, 1))};
	std::thread([&] { REQUIRE(cache_ops().put_many(nics, mrs.data(), 3) == EINVAL); }).join();
	assert_int_equal(nics.close(), 0);
}

TEST(the_flags_of_a_batch_hold_for_each_slice)
{
	Nics nics(1);
	const Buffer buffer;
	const std::array slices{slice(buffer), slice(buffer)};
	std::array<const vext_mr *, 2> mrs{};
	for (int i = 0; i < 2; i++) {
		assert_int_equal(
			cache_ops().get_many(nics, slices.data(), 2, VEXT_MR_EXCLUSIVE, mrs.data()),
			0);
		assert_ptr_not_equal(mrs[0]->mr, mrs[1]->mr);
		assert_int_equal(cache_ops().put_many(nics, mrs.data(), 2), 0);
	}
	assert_int_equal(nics.regs(), 2);
}
