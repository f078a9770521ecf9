// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The cache on libibverbs itself, with no registrar.
#include <array>
#include <cstring>
#include <deque>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/kernel_files.hpp"
#include "tests/support/process.hpp"

using namespace test;

TEST(libibverbs_registers_by_default_and_the_pd_can_be_freed_after_close)
{
	admit_everything();
	const auto device = open_verbs();
	assert_ptr_equal(ibv_get_ext_op(device->pd()->context, VEXT_MR_CACHE_OPS), &cache_ops());
	Cache cache(*device);
	Buffer buffer;
	for (int i = 0; i < 10; i++) {
		assert_true(cache.fresh(buffer) && cache.fresh(buffer));
		buffer.remap();
	}
	assert_int_equal(cache.stats().hits, 10);
}

TEST(a_peer_is_refused_outside_the_bytes_asked_for)
{
	const auto device = open_verbs();
	Cache cache(*device);
	const Buffer buffer;
	cache.put(cache.get(buffer, remote_read));
	const vext_mr *mr = cache.get(buffer.addr() + 64, 64, remote_read);
	char byte = 0;
	assert_true(device->remote_read(mr->rkey, buffer.addr() + 127, 1, &byte));
	assert_false(device->remote_read(mr->rkey, buffer.addr() + 128, 1, &byte));
	assert_false(device->remote_read(mr->rkey, buffer.addr() + 63, 1, &byte));
	cache.put(mr);
}

TEST(a_peer_is_refused_after_the_last_put)
{
	const auto device = open_verbs();
	const Buffer buffer;
	for (const unsigned flags : {0U, unsigned{VEXT_MR_CACHE_KEEP_KEYS}}) {
		Cache cache(*device, {.flags = flags});
		const vext_mr *mr = cache.get(buffer, remote_read);
		const uint32_t rkey = mr->rkey;
		char byte = 0;
		assert_true(device->remote_read(rkey, buffer.addr(), 1, &byte));
		cache.put(mr);
		assert_int_equal(device->remote_read(rkey, buffer.addr(), 1, &byte), flags != 0);
	}
}

TEST(a_watched_registration_fires_and_holds_its_channel)
{
	const auto &ops = notify_ops();
	const auto device = open_verbs();
	vext_mmu_channel *channel = ops.create_channel(nullptr);
	Buffer buffer;
	ibv_mr *mr = ops.reg_mr(channel, device->pd(), buffer.addr(), page, local, 7, nullptr);
	assert_non_null(mr);
	assert_true(moves_current_bytes(*device, mr->lkey, buffer.addr(), page));
	assert_int_equal(ops.check(channel), 0);
	buffer.remap();
	assert_false(moves_current_bytes(*device, mr->lkey, buffer.addr(), page));
	assert_int_equal(ops.check(channel), EAGAIN);
	assert_int_equal(ops.destroy_channel(channel), EBUSY);
	assert_int_equal(ops.dereg_mr(channel, mr), 0);
	assert_int_equal(ops.dereg_mr(channel, mr), EINVAL);
	assert_int_equal(ops.check(channel), 0);

	vext_mmu_refusal refusal = VEXT_MMU_REFUSED_FOREIGN;
	assert_fails_with(ops.reg_mr(channel, device->pd(), buffer.addr(), page,
				     IBV_ACCESS_REMOTE_WRITE, 7, &refusal),
			  EINVAL);
	assert_int_equal(refusal, VEXT_MMU_REFUSED_NOTHING);
	assert_int_equal(ops.destroy_channel(channel), 0);
}

TEST(caches_without_callbacks_share_one_reaper)
{
	const auto device = open_verbs();
	const auto pinned_before = test::kernel::number_after("/proc/self/status", "VmPin:");
	std::deque<Cache> caches;
	std::array<Buffer, 8> buffers;
	assert_true(caches.emplace_back(*device).fresh(buffers[0]));
	const size_t expected = monitor() == VEXT_MONITOR_USERFAULTFD ? 2 : 1;
	for (size_t i = 1; i < buffers.size(); i++)
		assert_true(caches.emplace_back(*device).fresh(buffers[i]));
	assert_true(eventually([&] { return count_library_threads() == expected; }));

	// It outlives the cache that started it, and serves all the others.
	caches.pop_front();
	for (Buffer &buffer : buffers)
		buffer.unmap();
	assert_true(eventually([&] {
		return test::kernel::number_after("/proc/self/status", "VmPin:") == pinned_before;
	}));
	caches.clear();
	assert_true(eventually([] { return count_library_threads() == 0; }));
}

TEST(a_fork_finds_no_idle_entry_pinned)
{
	const auto device = open_verbs();
	Cache cache(*device);
	const Buffer buffer;
	assert_true(cache.fresh(buffer));
	in_child([] {});
	assert_int_equal(cache.stats().pinned_bytes, 0);
	assert_true(cache.fresh(buffer) && cache.has(buffer));
}
