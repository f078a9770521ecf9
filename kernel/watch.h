/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The watches of one descriptor: an interval notifier each, indexed by cookie. */
#ifndef UMN_WATCH_H
#define UMN_WATCH_H

#include <linux/mutex.h>
#include <linux/rbtree.h>
#include <linux/wait.h>

#include "queue.h"

struct mm_struct;
struct pid;
struct umn_depth;
struct umn_quota;

struct umn_watch_set {
	/*
	 * Held by mmgrab(). An mm_users reference would never be dropped, as
	 * the counter's mapping in that mm holds the file.
	 */
	struct mm_struct *mm;
	struct pid *opener; /* the thread group */
	struct umn_quota *quota;
	struct umn_depth *depth;
	struct umn_queue *queue;

	/*
	 * Guards what follows and the seals, and keeps a watch alive while its
	 * event is checked and copied out. That copy can fault, so this comes
	 * before mmap_lock, and neither mmap() nor a notifier callback may take
	 * it. Only the check of a seal waits for an invalidation under it.
	 */
	struct mutex lock;
	struct rb_root by_cookie;
	u64 serial; /* of the latest watch */
	/* Spent on checking seals since the latest LAST event. */
	unsigned long pages_checked;
	unsigned long jiffies_waited;
	unsigned long settled_seq; /* an invalidation that is known to have ended, or 0 */

	wait_queue_head_t settled;
};

int umn_watches_init(void);
void umn_watches_exit(void);

int umn_watch_set_init(struct umn_watch_set *set, struct umn_queue *queue);
/* If the caller may not destroy the set, a worker must. */
bool umn_watch_set_may_destroy(struct umn_watch_set *set);
void umn_watch_set_destroy(struct umn_watch_set *set);

/* The caller must be running in set->mm. */
int umn_watch_register(struct umn_watch_set *set, u64 cookie, struct umn_range range, u32 flags);
int umn_watch_unregister(struct umn_watch_set *set, u64 cookie);
int umn_watch_seal(struct umn_watch_set *set, u64 cookie);

/* As umn_queue_take(), but skips events that a seal proves harmless. Needs set->lock too. */
bool umn_watch_take(struct umn_watch_set *set, u64 began, struct umn_delivery *delivery);

#endif
