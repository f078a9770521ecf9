// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "buffer.hpp"

#include <sys/shm.h>

#include "harness.hpp"
#include "tools/vext/pins/test_memory.hpp"

namespace test {

char *lonely_addresses(size_t length)
{
	return vext::lonely_addresses(length);
}

void stamp(void *addr, size_t length)
{
	vext::stamp(addr, length);
}

Buffer::Buffer(size_t length) : addr_(lonely_addresses(length)), length_(length)
{
	map();
}

void Buffer::unmap()
{
	REQUIRE(munmap(addr_, length_) == 0);
}

void Buffer::map(int flags, int fd)
{
	REQUIRE(mmap(addr_, length_, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd, 0) == addr_);
	stamp(addr_, length_);
}

void Buffer::attach_segment()
{
	const int id = shmget(IPC_PRIVATE, length_, 0600);
	REQUIRE(shmat(id, addr_, SHM_REMAP) == addr_ && !shmctl(id, IPC_RMID, nullptr));
	stamp(addr_, length_);
}

void Buffer::guard_and_unguard()
{
	constexpr int guard_install = 102, guard_remove = 103;
	REQUIRE(!madvise(addr_, length_, guard_install) && !madvise(addr_, length_, guard_remove));
	stamp(addr_, length_);
}

} // namespace test
