// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What libibverbs' tracking for fork() does to a process.
#pragma once

#include <sys/syscall.h>
#include <sys/wait.h>

#include <fstream>
#include <sstream>

#include "buffer.hpp"
#include "harness.hpp"

// libibverbs declares them in no installed header.
extern "C" int ibv_dontfork_range(void *base, size_t size);
extern "C" int ibv_dofork_range(void *base, size_t size);

namespace test {

inline bool a_child_can_read(const char *addr, bool raw = false)
{
	const char expected = *addr;
	const pid_t child =
		raw ? static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L)) : fork();
	if (child == 0) {
		unsigned char resident = 0;
		const bool mapped = mincore(const_cast<char *>(addr), 1, &resident) == 0;
		_exit(!mapped || *static_cast<const volatile char *>(addr) != expected);
	}
	int status = -1;
	REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
	return status == 0;
}

// Does what a registration does, and reads the outcome in the kernel's flags for the mapping. Like
// a registration, it makes it too late for ibv_fork_init().
inline bool libibverbs_keeps_pages_from_children()
{
	const Buffer buffer(page);
	REQUIRE(ibv_dontfork_range(buffer.addr(), page) == 0);
	std::ostringstream start;
	start << std::hex << reinterpret_cast<uintptr_t>(buffer.addr()) << '-';
	std::ifstream smaps("/proc/self/smaps");
	std::string line;
	for (const std::string &wanted : {start.str(), std::string("VmFlags:")})
		while (!line.starts_with(wanted))
			REQUIRE(std::getline(smaps, line));
	REQUIRE(ibv_dofork_range(buffer.addr(), page) == 0);
	return line.find(" dc") != std::string::npos;
}

} // namespace test
