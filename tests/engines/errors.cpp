// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// ibv_ext_last_error() describes the call that failed last.
#include <sys/resource.h>

#include <cstring>

#include "nics.hpp"

using namespace test;

namespace {

bool says(const char *what, int error)
{
	const std::string text = ibv_ext_last_error();
	return text.find(what) != std::string::npos && text.ends_with(std::strerror(error));
}

} // namespace

TEST(any_monitor_each_failure_leaves_its_own_sentence)
{
	const auto &ops = cache_ops();
	Nics nics(1);
	Buffer hole;
	hole.unmap();
	assert_true(!ops.get(nics, hole.addr(), page, local, 0) && says("get", EFAULT));
	assert_true(ops.put(nics, nullptr) && says("put", EINVAL));
	assert_true(!ops.get(nics, hole.addr(), page, local, VEXT_MR_LOOKUP) &&
		    says("get", ENOENT));
	assert_true(ops.revoke(nics, nullptr) && says("keys", EINVAL));
	assert_true(ops.invalidate(nics, nullptr, 0) && says("invalidate", EINVAL));
	assert_true(ops.evict(nics, nullptr, 0) && says("evict", EINVAL));
	assert_true(ops.flush(nullptr) && says("flush", EINVAL));
	assert_true(ops.query(nics, nullptr, 0) && says("query", EINVAL));
	assert_true(ops.close(nullptr) && says("close", EINVAL));
	assert_true(ops.remove_pd(nics, 9) && says("remove the PD", EINVAL));
	assert_true(!ops.add_pool(nics, hole.addr(), page, local, 0) && says("pool", EFAULT));
	assert_true(notify_ops().unwatch(nullptr, nullptr) && says("watch", EINVAL));
	assert_true(notify_ops().settle(nullptr) && says("settle", EINVAL));
}

TEST(any_monitor_calls_that_succeed_leave_the_sentence_alone)
{
	Buffer hole;
	hole.unmap();
	Nics first(1);
	assert_null(cache_ops().get(first, hole.addr(), page, local, 0));

	// Inside these, monitors fail to start and watches are refused.
	const Setting automatic("VEXT_MONITOR", nullptr);
	Nics second(1);
	Buffer shared;
	shared.map(MAP_SHARED | MAP_ANONYMOUS);
	assert_true(second.fresh({slice(shared)}) && first.fresh({slice(shared)}));
	assert_true(says("get", EFAULT));
}

TEST(any_monitor_a_failure_names_its_cause_and_the_remedy)
{
	const auto &ops = cache_ops();
	Nics nics(1);
	const Buffer buffer;
	assert_int_equal(mprotect(buffer.addr(1), page, PROT_READ), 0);
	assert_true(!ops.get(nics, buffer.addr(), 2 * page, local, 0) && says("read-only", EFAULT));
	assert_int_equal(munmap(buffer.addr(1), page), 0);
	const std::array slices{slice(buffer.addr(), page), slice(buffer)};
	std::array<const vext_mr *, 2> mrs{};
	assert_true(ops.get_many(nics, slices.data(), 2, 0, mrs.data()) &&
		    says("slice 1 of 2", EFAULT) && says("not mapped", EFAULT));

	const vext_mr *held = nics.get(slices[0]);
	assert_true(ops.close(nics) && says("put them first", EBUSY));
	in_child([&] { REQUIRE(ops.flush(nics) && says("open a new one", ESTALE)); });
	nics.put(held);
	assert_true(ops.put(nics, held) && says("put already", EINVAL));
}

TEST(any_monitor_a_lack_of_memlock_gives_the_size_the_limit_and_how_to_raise_it)
{
	in_child([] {
		const rlimit limit{8 * mebibyte, 8 * mebibyte};
		REQUIRE(!setrlimit(RLIMIT_MEMLOCK, &limit));
		Nics nics(1);
		const Buffer buffer(16 * mebibyte);
		for (const bool as_pool : {false, true}) {
			REQUIRE(as_pool ? !cache_ops().add_pool(nics, buffer.addr(),
								buffer.length(), local, 0)
					: !cache_ops().get(nics, buffer.addr(), buffer.length(),
							   local, 0));
			for (const char *part : {"16 MiB", "RLIMIT_MEMLOCK is 8 MiB", "ulimit -l"})
				REQUIRE(says(part, ENOMEM));
		}
	});
}
