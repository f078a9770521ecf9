/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "check.h"
#include "costs.h"
#include "syscall_counter.h"

enum {
	COUNTED_STEPS = 200,
	STEPS_PER_CLOCK_READ = 200
};

struct subject {
	const struct vext_mr_cache_ops *ops;
	struct vext_mr_cache *cache;
	struct ibv_pd *pd;
	void *buffer;
	size_t length;
};

static void register_and_deregister(void *arg)
{
	const struct subject *s = arg;
	struct ibv_mr *mr = ibv_reg_mr(s->pd, s->buffer, s->length, IBV_ACCESS_LOCAL_WRITE);

	MUST(mr);
	MUST_SUCCEED(ibv_dereg_mr(mr));
}

static void get_and_put(void *arg)
{
	const struct subject *s = arg;
	const struct vext_mr *mr =
		s->ops->get(s->cache, s->buffer, s->length, IBV_ACCESS_LOCAL_WRITE, 0);

	MUST(mr);
	MUST_SUCCEED(s->ops->put(s->cache, mr));
}

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static struct syscall_count measure(const char *label, void (*step)(void *), struct subject *s)
{
	double steps = 0, elapsed;

	step(s);
	const double start = now_ns();
	do {
		for (int i = 0; i < STEPS_PER_CLOCK_READ; i++)
			step(s);
		steps += STEPS_PER_CLOCK_READ;
		elapsed = now_ns() - start;
	} while (elapsed < 2e8);

	const struct syscall_count count = count_syscalls(step, s, COUNTED_STEPS);
	printf("  %-28s %9.0f ns %6ld system calls in %d\n", label, elapsed / steps, count.all,
	       COUNTED_STEPS);
	return count;
}

static void measure_cache(const char *label, uint32_t flags, struct subject *s)
{
	const struct vext_mr_cache_attr attr = {.size = sizeof(attr), .flags = flags};
	struct vext_mr_cache_stats stats = {0};

	s->cache = s->ops->open(s->pd, &attr);
	MUST(s->cache);
	const struct syscall_count count = measure(label, get_and_put, s);
	MUST_SUCCEED(s->ops->query(s->cache, &stats, sizeof(stats)));
	MUST_SUCCEED(s->ops->close(s->cache));

	CLAIM(stats.monitor == VEXT_MONITOR_NONE ? stats.hits == 0 : stats.hits >= COUNTED_STEPS);
	if (stats.monitor == VEXT_MONITOR_NONE)
		CLAIM(count.all >= 2 * COUNTED_STEPS);
	else if (stats.monitor == VEXT_MONITOR_USERFAULTFD && flags == 0)
		CLAIM(count.all == COUNTED_STEPS && count.ioctls == COUNTED_STEPS);
	else
		CLAIM(count.all == 0);
}

void show_costs(const struct vext_mr_cache_ops *ops, struct ibv_pd *pd, size_t length)
{
	struct subject s = {.ops = ops, .pd = pd, .buffer = malloc(length), .length = length};

	MUST(s.buffer);
	memset(s.buffer, 1, length);
	printf("\nCost for a buffer of %zu KiB:\n", length / 1024);

	/* This is also the control: it shows that the counter sees system calls. */
	const struct syscall_count real =
		measure("ibv_reg_mr + ibv_dereg_mr", register_and_deregister, &s);
	CLAIM(real.all >= 2 * COUNTED_STEPS);

	measure_cache("get + put", 0, &s);
	measure_cache("get + put, ORDERED_UNMAPS", VEXT_MR_CACHE_ORDERED_UNMAPS, &s);
	free(s.buffer);
}
