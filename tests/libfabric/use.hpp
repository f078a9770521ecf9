// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What both the real libfabric and the model of it are judged by.
#pragma once

#include <sys/syscall.h>

#include "tests/support/buffer.hpp"
#include "tests/support/harness.hpp"

namespace test {

// The outcome of stamping a buffer, registering it, transferring it and closing the registration.
struct Use {
	bool hit, fresh;
};

// Uses a buffer until it hits. Every transfer must move the current bytes.
void warm(auto &domain, char *addr, size_t length)
{
	REQUIRE(eventually([&] {
		const Use use = domain.use(addr, length);
		REQUIRE(use.fresh);
		return use.hit;
	}));
}

void warm(auto &domain, const Buffer &buffer)
{
	warm(domain, buffer.addr(), buffer.length());
}

Use use(auto &domain, const Buffer &buffer)
{
	return domain.use(buffer.addr(), buffer.length());
}

// New pages, without libc's functions, which libfabric's default monitor patches.
inline void remap_raw(void *addr, size_t length)
{
	REQUIRE(syscall(SYS_munmap, addr, length) == 0);
	REQUIRE(syscall(SYS_mmap, addr, length, PROT_READ | PROT_WRITE,
			MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
			0L) == reinterpret_cast<long>(addr));
}

inline void remap_raw(const Buffer &buffer)
{
	remap_raw(buffer.addr(), buffer.length());
}

} // namespace test
