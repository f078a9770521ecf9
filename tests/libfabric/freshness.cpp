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
