// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// get_dmabuf on real dma-bufs.
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>

#include "mapper.hpp"
#include "tests/support/user.hpp"
#include "util/fd.hpp"

using namespace test;
using vext::Fd;

namespace {

constexpr size_t pages = 4;

// Each page starts with the mark plus its number.
Fd make_dmabuf(uint64_t mark)
{
	act_as_root();
	const Fd device(open("/dev/udmabuf", O_RDWR | O_CLOEXEC));
	act_as_user();
	if (!device)
		cannot_run("no /dev/udmabuf");
	const Fd file(memfd_create("pages", MFD_ALLOW_SEALING));
	REQUIRE(!ftruncate(file.get(), static_cast<off_t>(pages * page)));
	for (uint64_t i = 0, value = mark; i < pages; i++, value++)
		REQUIRE(pwrite(file.get(), &value, sizeof(value), static_cast<off_t>(i * page)) >
			0);
	REQUIRE(!fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK));
	udmabuf_create request{static_cast<uint32_t>(file.get()), UDMABUF_FLAGS_CLOEXEC, 0,
			       pages * page};
	Fd made(ioctl(device.get(), UDMABUF_CREATE, &request));
	REQUIRE(made);
	return made;
}

struct Ask {
	size_t first = 0, count = pages; // pages
	uint64_t iova = 0;
	unsigned access = local, flags = 0;
	uint32_t pd = 0;
};

const vext_mr *get(Mapper &cache, int fd, const Ask &ask = {})
{
	return cache_ops().get_dmabuf(cache, ask.pd, fd, ask.first * page, ask.count * page,
				      ask.iova, ask.access, ask.flags);
}

// What a transfer finds at the iova.
uint64_t read_through(Mapper &cache, int fd, const Ask &ask = {})
{
	const vext_mr *mr = get(cache, fd, ask);
	REQUIRE(mr);
	const uint64_t value = Mapper::read(mr, ask.iova);
	cache.put(mr);
	return value;
}

} // namespace

TEST(an_entry_belongs_to_the_buffer_and_not_to_the_descriptors_number)
{
	Mapper cache;
	const Fd first = make_dmabuf(100), second = make_dmabuf(200), number(dup(first.get()));
	assert_int_equal(read_through(cache, number.get()), 100);
	assert_int_equal(dup2(second.get(), number.get()), number.get());
	assert_int_equal(read_through(cache, number.get()), 200);
	assert_int_equal(read_through(cache, first.get()), 100);
	assert_int_equal(read_through(cache, second.get()), 200);
	assert_true(cache.by_dmabuf == 2 && cache.stats().hits == 2);
	assert_int_equal(cache.stats().device_bytes, 2 * pages * page);

	for (uint64_t mark = 1000; mark < 1500; mark += 10)
		assert_int_equal(read_through(cache, make_dmabuf(mark).get()), mark);
}

TEST(the_offset_the_iova_the_rights_and_the_pd_are_part_of_the_key)
{
	Mapper cache({.flags = VEXT_MR_CACHE_KEEP_KEYS});
	const Fd buffer = make_dmabuf(100);
	const uint32_t other_pd = cache.add_pd(1);
	const std::pair<Ask, bool> asks[] = {{{}, false},
					     {{1, 2, page}, true},
					     {{1, 2, 0}, false},
					     {{0, pages, 8 * page}, false},
					     {{.access = remote_read}, false},
					     {{1, 1, page, remote_read, VEXT_MR_COVER}, true},
					     {{1, 1, page, remote_read}, false},
					     {{.pd = other_pd}, false}};
	for (const auto &[ask, hits] : asks) {
		const int before = cache.by_dmabuf;
		for (int i = 0; i < 2; i++)
			assert_int_equal(read_through(cache, buffer.get(), ask), 100 + ask.first);
		assert_int_equal(cache.by_dmabuf - before, !hits);
	}
	assert_true(cache_ops().remove_pd(cache, other_pd) == 0 && cache.live == 5);
}

TEST(an_iova_is_never_taken_for_an_address)
{
	Mapper cache;
	cache.map_by_address = [](char *, const vext_mr_request &) { return 0; };
	const Fd buffer = make_dmabuf(100);
	const Buffer host(pages * page);
	const Ask same{.iova = reinterpret_cast<uintptr_t>(host.addr())};
	assert_int_equal(read_through(cache, buffer.get(), same), 100);
	cache.put(cache_ops().get(cache, host.addr(), host.length(), local, 0));
	assert_int_equal(cache.by_address, 1);
	assert_int_equal(cache_ops().invalidate(cache, host.addr(), host.length()), 0);
	assert_true(read_through(cache, buffer.get(), same) == 100 && cache.by_dmabuf == 1);
}

TEST(its_handles_are_ordinary_ones)
{
	Mapper cache;
	const Fd buffer = make_dmabuf(100);
	const vext_mr *held = get(cache, buffer.get());
	const vext_mr *own = get(cache, buffer.get(), {.flags = VEXT_MR_EXCLUSIVE});
	assert_true(own != held && cache_ops().is_current(cache, held));
	assert_int_equal(cache.close(), EBUSY);
	assert_true(cache_ops().revoke(cache, own) == 0 && cache.live == 1);
	cache.put(held);
	assert_true(cache_ops().flush(cache) == 0 && cache.live == 0);
}

TEST(a_buffer_is_let_go_after_the_program_has_closed_it)
{
	Mapper cache;
	const Fd kept = make_dmabuf(100);
	assert_int_equal(read_through(cache, kept.get()), 100);
	assert_int_equal(read_through(cache, make_dmabuf(200).get()), 200);
	assert_true(eventually([&] { return cache.live == 1; }));
	assert_true(read_through(cache, kept.get()) == 100 && cache.by_dmabuf == 2);
}

TEST(a_held_buffer_stays_current_without_a_descriptor)
{
	Mapper cache;
	const vext_mr *held =
		cache_ops().get_dmabuf(cache, 0, make_dmabuf(100).get(), 0, page, 0, local, 0);
	assert_int_equal(read_through(cache, make_dmabuf(200).get()), 200);
	assert_true(eventually([&] { return cache.live == 1; }));
	assert_true(cache_ops().is_current(cache, held));
	cache.put(held);
}

TEST(libibverbs_is_asked_and_its_refusal_leaves_nothing)
{
	const auto device = open_verbs();
	Cache cache(*device);
	const Fd buffer = make_dmabuf(100);
	ibv_mr *direct = ibv_reg_dmabuf_mr(device->pd(), 0, page, 0, buffer.get(), local);
	const int error = errno;
	const vext_mr *mr = cache_ops().get_dmabuf(cache, 0, buffer.get(), 0, page, 0, local, 0);
	assert_true(direct ? mr != nullptr : !mr && errno == error && !cache.stats().pinned_bytes);
	if (direct) {
		cache.put(mr);
		ibv_dereg_mr(direct);
	}
}
