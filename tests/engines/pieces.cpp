// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Large pools: their pieces, and their registration side by side.
#include <thread>
#include <utility>

#include "nics.hpp"

using namespace test;

namespace {

// Lets so many calls go on only once all of them have begun.
class Meeting {
public:
	explicit Meeting(size_t count) : count_(count) {}
	int attend()
	{
		const size_t all = (arrived_++ / count_ + 1) * count_;
		REQUIRE(eventually([&] { return arrived_ >= all; }));
		return 0;
	}

private:
	const size_t count_;
	std::atomic<size_t> arrived_{0};
};

} // namespace

TEST(any_monitor_a_large_pool_is_registered_and_removed_on_all_pds_at_once)
{
	Nics nics(Nics::count);
	const Buffer buffer(mebibyte);
	Meeting meeting(Nics::count);
	for (size_t place = 0; place < Nics::count; place++) {
		nics[place].before_reg = [&](const vext_mr_request &) { return meeting.attend(); };
		nics[place].before_dereg = [&](ibv_mr *) { return meeting.attend(); };
	}
	vext_mr_pool *pool = nics.add_pool(buffer);
	assert_true(nics.fresh({slice(buffer, Nics::count - 1)}) && nics.regs() == Nics::count);
	assert_true(!cache_ops().remove_pool(nics, pool) && !nics.live());
}

TEST(any_monitor_a_new_pd_registers_pools_and_their_pieces_at_once)
{
	Nics nics(1);
	const Buffer first(2 * mebibyte), second(mebibyte);
	nics.add_pool(first);
	nics.add_pool(second);
	Meeting meeting(3);
	nics[1].before_reg = [&](const vext_mr_request &request) {
		return request.length > mebibyte ? EINVAL : meeting.attend();
	};
	nics.add(1);
	assert_true(nics[1].live() == 3 && nics.stats().pool_bytes == 6 * mebibyte);
}

TEST(any_monitor_a_pool_keeps_its_key_when_it_is_added_while_the_last_one_there_is_removed)
{
	Nics nics(1);
	const Buffer buffer;
	vext_mr_pool *old = nics.add_pool(buffer);
	bool is_first = true;
	nics[0].before_dereg = [&](ibv_mr *) {
		if (std::exchange(is_first, false))
			std::thread([&] { nics.add_pool(buffer); }).join();
		return 0;
	};
	assert_int_equal(cache_ops().remove_pool(nics, old), 0);
	assert_true(nics.live() == 1 && nics.fresh({slice(buffer)}) && nics.regs() == 2);
	assert_int_equal(nics.close(), 0);
}

TEST(any_monitor_get_pieces_gives_each_pds_own_keys_in_order)
{
	const auto &ops = cache_ops();
	Nics nics(1);
	const Buffer buffer(5 * page);
	vext_mr_pool *pool = nics.add_pool(buffer, remote_write);
	nics[1].before_reg = [](const vext_mr_request &request) {
		return request.length > 2 * page ? EINVAL : 0;
	};
	const uint32_t pd = nics.add(1);

	std::array<const vext_mr *, 4> mrs{};
	size_t count = 0;
	assert_true(ops.get_pieces(nics, pool, 0, nullptr, &count) == ERANGE && count == 1);
	count = 2;
	assert_true(ops.get_pieces(nics, pool, pd, mrs.data(), &count) == ERANGE && count == 3 &&
		    !mrs[0]);
	assert_int_equal(ops.get_pieces(nics, pool, 9, mrs.data(), &count), EINVAL);

	assert_int_equal(ops.invalidate(nics, buffer.addr(2), page), 0);
	count = mrs.size();
	assert_true(!ops.get_pieces(nics, pool, pd, mrs.data(), &count) && count == 3);
	for (size_t i = 0; i < count; i++)
		assert_true(mrs[i]->addr == buffer.addr(2 * i) && mrs[i]->access == remote_write &&
			    nics.is_fresh(mrs[i], slice(mrs[i]->addr, mrs[i]->length, pd)));
	assert_int_equal(ops.remove_pool(nics, pool), EBUSY);
	assert_true(!ops.put_many(nics, mrs.data(), count) && !ops.remove_pool(nics, pool));
	assert_int_equal(ops.get_pieces(nics, pool, pd, mrs.data(), &count), EINVAL);
}
