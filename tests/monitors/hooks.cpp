// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#undef _FORTIFY_SOURCE // it would define openat
#include "hooks.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>

std::function<int(long, unsigned long)> test::system_call_hook;
std::string test::nvidia_stand_ins;

// As libc's does, it takes six arguments however many there are.
[[gnu::no_sanitize("address")]] long syscall(long number, ...) noexcept
{
	// A static with a guard could make this very call.
	static long (*real)(long, ...) = nullptr;
	if (!real)
		real = reinterpret_cast<decltype(real)>(dlsym(RTLD_NEXT, "syscall"));
	std::array<long, 6> words{};
	va_list arguments;
	va_start(arguments, number);
	for (long &word : words)
		word = va_arg(arguments, long);
	va_end(arguments);

	const auto request = static_cast<unsigned long>(number == SYS_ioctl ? words[1] : 0);
	if (test::system_call_hook)
		if (const int error = test::system_call_hook(number, request)) {
			errno = error;
			return -1;
		}
	return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int openat(int folder, const char *path, int flags, ...)
{
	va_list arguments;
	va_start(arguments, flags);
	const mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
	va_end(arguments);
	std::string stand_in;
	if (!test::nvidia_stand_ins.empty() && std::strstr(path, "/nvidia")) {
		stand_in = test::nvidia_stand_ins + path;
		path = stand_in.c_str();
	}
	return static_cast<int>(syscall(SYS_openat, folder, path, flags, mode));
}

int inotify_add_watch(int fd, const char *path, uint32_t mask) noexcept
{
	// The monitor's reader makes this call, and may not allocate.
	std::array<char, 256> stand_in{};
	std::snprintf(stand_in.data(), stand_in.size(), "%s%s", test::nvidia_stand_ins.c_str(),
		      path);
	return static_cast<int>(syscall(SYS_inotify_add_watch, fd, stand_in.data(), mask));
}
