/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The event queue. Each watch brings its own slot, so posting neither allocates nor overflows. */
#ifndef UMN_QUEUE_H
#define UMN_QUEUE_H

#include <linux/list.h>
#include <linux/mm.h>
#include <linux/pfn.h>
#include <linux/spinlock.h>
#include <linux/ummunotify.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "counter.h"

struct fasync_struct;

struct umn_range {
	unsigned long start;
	unsigned long end; /* exclusive */
};

static inline unsigned long umn_range_pages(struct umn_range range)
{
	return PFN_UP(range.end) - PFN_DOWN(range.start);
}

enum umn_slot_state {
	UMN_SLOT_UNTOUCHED,
	UMN_SLOT_SEALED, /* nothing was posted before the seal, and since only what may be harmless */
	UMN_SLOT_FIRED,
};

/* cookie and watched never change. The queue's lock guards the rest. */
struct umn_slot {
	u64 cookie;
	struct umn_range watched;
	struct umn_range changed; /* empty: nothing to report */
	struct list_head link;
	u64 queued_after; /* the counter before the slot joined the queue */
	enum umn_slot_state state;
	bool exact;    /* changed is one run of changes, not the whole range for want of better */
	bool attached; /* changes are reported; otherwise they are only remembered */
};

struct umn_queue {
	/*
	 * Guards slots, counter, reported and the slots' own state. It is taken
	 * in notifier callbacks, which run in reclaim and may be unable to
	 * sleep: nothing under it allocates, faults or waits.
	 */
	spinlock_t lock;
	struct list_head slots;
	struct umn_counter counter;
	u64 reported; /* the value in the latest LAST event */

	wait_queue_head_t readers;
	struct fasync_struct *fasync;
	struct work_struct wake;
	struct mm_struct *mm; /* the owner's */
};

/* An event on its way to user space, with what it takes to put it back. */
struct umn_delivery {
	struct ummunotify_event event;
	struct umn_slot *slot; /* NULL for LAST */
	u64 reported_before;
	bool sealed; /* the event may be harmless */
};

int umn_queue_init(struct umn_queue *queue);
void umn_queue_destroy(struct umn_queue *queue);

void umn_slot_init(struct umn_slot *slot, u64 cookie, struct umn_range watched);
void umn_queue_attach(struct umn_queue *queue, struct umn_slot *slot);
void umn_queue_detach(struct umn_queue *queue, struct umn_slot *slot);
bool umn_queue_post(struct umn_queue *queue, struct umn_slot *slot, struct umn_range changed,
		    bool may_be_harmless);
bool umn_queue_seal(struct umn_queue *queue, struct umn_slot *slot);
void umn_queue_unseal(struct umn_queue *queue, struct umn_slot *slot);

void umn_queue_wake(struct umn_queue *queue);
void umn_queue_wake_later(struct umn_queue *queue);
bool umn_queue_readable(struct umn_queue *queue);
u64 umn_queue_now(struct umn_queue *queue);

/* From a take to its put_back, the caller keeps out other takers and umn_queue_detach(). */
bool umn_queue_take(struct umn_queue *queue, u64 began, struct umn_delivery *delivery);
void umn_queue_put_back(struct umn_queue *queue, const struct umn_delivery *delivery);

#endif
