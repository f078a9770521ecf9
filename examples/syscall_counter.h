/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef SYSCALL_COUNTER_H
#define SYSCALL_COUNTER_H

struct syscall_count {
	long all, ioctls;
};

/*
 * Calls step(arg) on a new thread, once to warm up and then the given number of times, and counts
 * the system calls that the thread makes during the latter. Needs Linux 5.5.
 */
struct syscall_count count_syscalls(void (*step)(void *), void *arg, int times);

#endif
