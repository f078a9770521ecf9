/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A seccomp filter stops the measured thread at each system call, until the calling thread has
 * counted it and let it continue.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"
#include "syscall_counter.h"

struct run {
	void (*step)(void *);
	void *arg;
	int times;
	atomic_int listener;
	atomic_bool counting;
};

static void *measured_thread(void *arg)
{
	struct sock_filter stop_at_every_call = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
	struct sock_fprog filter = {.len = 1, .filter = &stop_at_every_call};
	struct run *run = arg;

	run->step(run->arg);
	MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	const long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				      SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
	MUST(listener >= 0);
	run->listener = (int)listener;

	run->counting = true;
	for (int i = 0; i < run->times; i++)
		run->step(run->arg);
	run->counting = false;
	return NULL;
}

struct syscall_count count_syscalls(void (*step)(void *), void *arg, int times)
{
	struct run run = {.step = step, .arg = arg, .times = times, .listener = -1};
	struct syscall_count count = {0};
	pthread_t thread;

	MUST_SUCCEED(pthread_create(&thread, NULL, measured_thread, &run));
	/* The thread cannot wake us: that would take a system call. */
	while (run.listener < 0)
		usleep(1000);

	while (pthread_tryjoin_np(thread, NULL) == EBUSY) {
		struct pollfd stopped = {.fd = run.listener, .events = POLLIN};
		struct seccomp_notif call = {0};

		if (poll(&stopped, 1, 10) != 1 || !(stopped.revents & POLLIN))
			continue;
		MUST(ioctl(run.listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0);
		if (run.counting) {
			count.all++;
			count.ioctls += call.data.nr == SYS_ioctl;
		}

		struct seccomp_notif_resp go_on = {.id = call.id,
						   .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
		MUST(ioctl(run.listener, SECCOMP_IOCTL_NOTIF_SEND, &go_on) == 0);
	}
	close(run.listener);
	return count;
}
