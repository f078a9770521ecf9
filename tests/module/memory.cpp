// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "memory.hpp"

namespace test {

vext::Mapping map(size_t length, int protection, int flags, int fd)
{
	auto mapping = vext::Mapping::create(length, protection, flags, fd);
	REQUIRE(mapping);
	return std::move(*mapping);
}

vext::Fd memory_file(size_t pages)
{
	vext::Fd file(memfd_create("watched", 0));
	REQUIRE(file && ftruncate(file.get(), static_cast<off_t>(pages * page)) == 0);
	return file;
}

Pages::Pages(size_t count, int flags, int fd)
	: all_(map((count + 2) * page, PROT_NONE, private_anonymous)), count_(count)
{
	REQUIRE(mmap(at(0), bytes(), read_write, flags | MAP_FIXED | MAP_NORESERVE, fd, 0) ==
		at(0));
	REQUIRE(madvise(at(0), bytes(), MADV_NOHUGEPAGE) == 0);
}

void Pages::fill(char value) const
{
	for (size_t i = 0; i < count_; i++)
		*at(i) = value;
}

void Pages::discard(size_t index, size_t count) const
{
	REQUIRE(madvise(at(index), count * page, MADV_DONTNEED) == 0);
}

std::jthread keep_discarding(const Pages &pages)
{
	return std::jthread([&pages](const std::stop_token &stop) {
		while (!stop.stop_requested())
			pages.discard();
	});
}

} // namespace test
