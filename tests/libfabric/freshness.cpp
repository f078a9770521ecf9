// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A program on libfabric that knows nothing of our monitor. With VEXT_TEST_STALE it is the control,
// which must move old bytes.
#include <fcntl.h>

#include "loopback.hpp"
#include "util/fd.hpp"

using namespace test;

namespace {

void expect_new_pages_to_be_used(const Buffer &buffer, bool cached = true)
{
	if (std::getenv("VEXT_TEST_STALE")) {
		assert_false(use(Loopback::get(), buffer).fresh);
		return;
	}
	for (int i = 0; i < 3; i++)
		assert_true(use(Loopback::get(), buffer).fresh);
	if (cached)
		warm(Loopback::get(), buffer);
}

} // namespace

TEST(an_unchanged_buffer_hits)
{
	const Buffer buffer;
	warm(Loopback::get(), buffer);
	for (size_t first = 0; first < 4; first++) {
		const Use part = Loopback::get().use(buffer.addr(first), (4 - first) * page);
		assert_true(part.hit && part.fresh);
	}
}

TEST(raw_munmap)
{
	const Buffer buffer;
	warm(Loopback::get(), buffer);
	remap_raw(buffer);
	expect_new_pages_to_be_used(buffer);
}

// libfabric's own hooks see this one, and userfaultfd raises no event.
TEST(shm_remap)
{
	Buffer buffer;
	warm(Loopback::get(), buffer);
	buffer.attach_segment();
	for (int i = 0; i < 3; i++)
		assert_true(use(Loopback::get(), buffer).fresh);
}

// Only the adapter sees this one.
TEST(guard_region)
{
	skip_unless(linux_is_at_least(6, 13) && std::getenv("LD_PRELOAD") &&
			    !std::getenv("VEXT_TEST_STALE"),
		    "Linux 6.13 and the adapter");
	Buffer buffer;
	warm(Loopback::get(), buffer);
	buffer.guard_and_unguard();
	expect_new_pages_to_be_used(buffer);
}

// With VEXT_TEST_UNCACHED, `vext run` must have turned the cache off.
TEST(uncached_if_it_cannot_be_protected)
{
	skip_unless(std::getenv("VEXT_TEST_UNCACHED"), "a cache that is turned off");
	const Buffer buffer;
	for (int i = 0; i < 4; i++)
		assert_false(use(Loopback::get(), buffer).hit);
	remap_raw(buffer);
	expect_new_pages_to_be_used(buffer, false);
}

TEST(hole_punch)
{
	Buffer buffer;
	const auto length = static_cast<off_t>(buffer.length());
	const vext::Fd file(memfd_create("punched", MFD_CLOEXEC));
	assert_int_equal(ftruncate(file.get(), length), 0);
	buffer.map(MAP_SHARED, file.get());

	const char *monitor = std::getenv("VEXT_MONITOR");
	const bool cached = !monitor || std::string(monitor) != "userfaultfd";
	if (cached)
		warm(Loopback::get(), buffer);
	else
		for (int i = 0; i < 3; i++)
			assert_false(use(Loopback::get(), buffer).hit);
	assert_int_equal(
		fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, length), 0);
	expect_new_pages_to_be_used(buffer, cached);
}
