// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The functions of libc that we stand in for. Each goes on to the one that the program would have
 * called. This file is C because a thread may be cancelled inside any system call, and must be able
 * to unwind through it.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "libc.h"

typedef long (*syscall_function)(long, ...);

static _Atomic syscall_function next_syscall;

__attribute__((constructor)) static void find_syscall(void)
{
	next_syscall = (syscall_function)dlsym(RTLD_NEXT, "syscall");
}

/* An allocator may make system calls before our constructors have run, and dlsym may allocate. */
static long early_syscall(long number, const long *args)
{
#if defined(__x86_64__) && defined(__LP64__)
	register long fourth __asm__("r10") = args[3];
	register long fifth __asm__("r8") = args[4];
	register long sixth __asm__("r9") = args[5];

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(args[0]), "S"(args[1]), "d"(args[2]), "r"(fourth), "r"(fifth),
			   "r"(sixth)
			 : "rcx", "r11", "memory");
	if ((unsigned long)number < -4095UL)
		return number;
	errno = (int)-number;
	return -1;
#else
	find_syscall();
	return next_syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
#endif
}

static void before(long number, const long *args)
{
#ifdef STANDS_IN_FOR_VERBS
	vext_before_system_call(number, args);
#else
	(void)number, (void)args;
#endif
}

static long after(long number, const long *args, long result)
{
	vext_report_silent_change(number, args, result);
#ifdef STANDS_IN_FOR_VERBS
	vext_after_system_call(number, args);
#endif
	return result;
}

/* Like libc's, it reads six arguments however many there are. */
__attribute__((no_sanitize("address"))) long syscall(long number, ...)
{
	long args[6];
	va_list list;

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		args[i] = va_arg(list, long);
	va_end(list);

	const syscall_function next = next_syscall;

	before(number, args);
	return after(number, args,
		     next ? next(number, args[0], args[1], args[2], args[3], args[4], args[5])
			  : early_syscall(number, args));
}

/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types and lists */
#define UNPACK(...) __VA_ARGS__

/* Defines a function that is one system call. arguments are its parameters, each cast to long. */
#define STAND_IN(type, ours, name, number, parameters, names, arguments)                   \
	static type(*_Atomic next_##name) parameters;                                      \
	__attribute__((constructor)) static void find_##name(void)                         \
	{                                                                                  \
		next_##name = (type(*) parameters)dlsym(RTLD_NEXT, #name);                 \
	}                                                                                  \
	type ours parameters                                                               \
	{                                                                                  \
		const long args[6] = {UNPACK arguments};                                   \
		type(*const next) parameters = next_##name;                                \
                                                                                           \
		before(number, args);                                                      \
		return (type)after(number, args,                                           \
				   next ? (long)next names : early_syscall(number, args)); \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/*
 * These two do not have the default version, which hides them from dlsym. Open MPI, UCX and
 * libfabric overwrite the code that dlsym gives them. That must be libc's, so that their hooks and
 * ours all run.
 */
STAND_IN(void *, vext_shmat, shmat, SYS_shmat, (int id, const void *addr, int flags),
	 (id, addr, flags), (id, (long)addr, flags))
__asm__(".symver vext_shmat, shmat@" VERSION_OF_shmat);

STAND_IN(int, vext_madvise, madvise, SYS_madvise, (void *addr, size_t length, int advice),
	 (addr, length, advice), ((long)addr, (long)length, advice))
__asm__(".symver vext_madvise, madvise@" VERSION_OF_madvise);

#ifdef VERSION_OF_process_madvise
STAND_IN(long, process_madvise, process_madvise, SYS_process_madvise,
	 (int pidfd, const void *ranges, size_t count, int advice, unsigned flags),
	 (pidfd, ranges, count, advice, flags), (pidfd, (long)ranges, (long)count, advice, flags))
#endif

/* It passes on any advice but the one that would discard, and returns the error. */
int posix_madvise(void *addr, size_t length, int advice)
{
	const int posix_dontneed = 4, saved = errno;
	const int error =
		advice != posix_dontneed && vext_madvise(addr, length, advice) ? errno : 0;

	errno = saved;
	return error;
}

#ifdef STANDS_IN_FOR_VERBS
STAND_IN(int, mprotect, mprotect, SYS_mprotect, (void *addr, size_t length, int protection),
	 (addr, length, protection), ((long)addr, (long)length, protection))
STAND_IN(int, pkey_mprotect, pkey_mprotect, SYS_pkey_mprotect,
	 (void *addr, size_t length, int protection, int key), (addr, length, protection, key),
	 ((long)addr, (long)length, protection, key))
STAND_IN(int, unshare, unshare, SYS_unshare, (int flags), (flags), (flags))
STAND_IN(int, setns, setns, SYS_setns, (int fd, int type), (fd, type), (fd, type))
STAND_IN(int, capset, capset, SYS_capset, (void *header, const void *data), (header, data),
	 ((long)header, (long)data))
#endif
