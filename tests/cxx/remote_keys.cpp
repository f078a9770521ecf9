// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How long a peer can use the key of a Handle or a Batch. It needs an RDMA device.
#include <cstring>

#include <infiniband/vext_mr_cache.hpp>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"

using test::page, test::remote_read;
using vext::Batch, vext::Handle;

namespace {

struct Fixture {
	explicit Fixture(uint32_t flags = 0) : cache(device->pd(), {.flags = flags}) {}

	bool peer_reads(uint32_t rkey) const
	{
		uint64_t seen = 0;
		test::stamp(buffer.addr(), page);
		return device->remote_read(rkey, buffer.addr(), sizeof(seen), &seen) &&
		       !std::memcmp(&seen, buffer.addr(), sizeof(seen));
	}

	const std::unique_ptr<test::Device> device = test::open_verbs();
	const test::Buffer buffer{page};
	const vext_mr_slice wanted = vext::slice(buffer.addr(), page, remote_read);
	vext::Cache cache;
};

} // namespace

TEST(a_remote_key_ends_with_its_last_owner)
{
	const Fixture f;
	Handle handle = f.cache.get(f.wanted);
	const uint32_t rkey = handle->rkey;
	{
		const Batch batch = f.cache.get_many(&f.wanted, 1);
		assert_int_equal(batch[0].rkey, rkey);
		handle = {};
		assert_true(f.peer_reads(rkey));
	}
	assert_false(f.peer_reads(rkey));
}

TEST(a_remote_key_ends_when_an_exception_passes_its_handle)
{
	const Fixture f;
	uint32_t rkey = 0;
	try {
		const Handle handle = f.cache.get(f.wanted);
		assert_true(f.peer_reads(rkey = handle->rkey));
		throw std::runtime_error("the transfer failed");
	} catch (const std::runtime_error &) {
		assert_false(f.peer_reads(rkey));
	}
}

TEST(a_remote_key_that_is_kept_ends_when_it_is_revoked)
{
	const Fixture f(VEXT_MR_CACHE_KEEP_KEYS);
	const uint32_t rkey = f.cache.get(f.wanted)->rkey;
	assert_true(f.peer_reads(rkey));
	assert_true(f.cache.get(f.wanted).revoke());
	assert_false(f.peer_reads(rkey));
}

TEST(a_pools_remote_key_ends_with_the_pool)
{
	Fixture f;
	vext::Pool pool = f.cache.add_pool(f.buffer.addr(), page, remote_read);
	const uint32_t rkey = f.cache.get(f.wanted, VEXT_MR_COVER)->rkey;
	assert_true(f.peer_reads(rkey));
	pool.reset();
	assert_false(f.peer_reads(rkey));
}
