// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/fs.h>
#include <linux/minmax.h>
#include <linux/poll.h>
#include <linux/sched/mm.h>
#include <linux/signal.h>
#include <linux/string.h>

#include "main.h"
#include "queue.h"

/* The owner chooses how long this takes: by its pollers, and by the group that gets SIGIO. */
void umn_queue_wake(struct umn_queue *queue)
{
	wake_up_interruptible_poll(&queue->readers, EPOLLIN | EPOLLRDNORM);
	kill_fasync(&queue->fasync, SIGIO, POLL_IN);
}

static void umn_queue_wake_work(struct work_struct *work)
{
	struct umn_queue *queue = container_of(work, struct umn_queue, wake);

	/* If the owner has called exec meanwhile, SIGIO would kill the new image. */
	if (atomic_read(&queue->mm->mm_users) > 0)
		umn_queue_wake(queue);
}

void umn_queue_wake_later(struct umn_queue *queue)
{
	queue_work(umn_wake_queue, &queue->wake);
}

int umn_queue_init(struct umn_queue *queue)
{
	int ret = umn_counter_init(&queue->counter);

	if (ret)
		return ret;
	spin_lock_init(&queue->lock);
	INIT_LIST_HEAD(&queue->slots);
	queue->reported = 0;
	init_waitqueue_head(&queue->readers);
	queue->fasync = NULL;
	INIT_WORK(&queue->wake, umn_queue_wake_work);
	queue->mm = current->mm;
	mmgrab(queue->mm);
	return 0;
}

/* The slots must be gone, so that nothing queues the work again. */
void umn_queue_destroy(struct umn_queue *queue)
{
	cancel_work_sync(&queue->wake);
	mmdrop(queue->mm);
	umn_counter_destroy(&queue->counter);
}

static bool umn_range_empty(struct umn_range range)
{
	return range.start >= range.end;
}

void umn_slot_init(struct umn_slot *slot, u64 cookie, struct umn_range watched)
{
	*slot = (struct umn_slot){.cookie = cookie, .watched = watched};
	INIT_LIST_HEAD(&slot->link);
}

static void umn_slot_merge(struct umn_slot *slot, struct umn_range changed, bool exact)
{
	if (umn_range_empty(slot->changed)) {
		slot->changed = changed;
		slot->exact = exact;
	} else if (changed.start <= slot->changed.end && slot->changed.start <= changed.end) {
		slot->changed.start = min(slot->changed.start, changed.start);
		slot->changed.end = max(slot->changed.end, changed.end);
		slot->exact = slot->exact && exact;
	} else {
		slot->changed = slot->watched;
		slot->exact = false;
	}
}

/* Makes the slot's changes known, if it has any to report. Returns whether to wake readers. */
static bool umn_queue_publish(struct umn_queue *queue, struct umn_slot *slot)
{
	bool fresh = list_empty(&slot->link);

	lockdep_assert_held(&queue->lock);

	if (!slot->attached || umn_range_empty(slot->changed))
		return false;

	if (fresh) {
		slot->queued_after = queue->counter.value;
		list_add_tail(&slot->link, &queue->slots);
	}
	umn_counter_raise(&queue->counter);
	return fresh;
}

/* Starts reporting, beginning with whatever was posted to the slot so far. */
void umn_queue_attach(struct umn_queue *queue, struct umn_slot *slot)
{
	bool wake;

	spin_lock(&queue->lock);
	slot->attached = true;
	wake = umn_queue_publish(queue, slot);
	spin_unlock(&queue->lock);

	if (wake)
		umn_queue_wake(queue);
}

/* Withdraws the slot's event. If that empties the queue, LAST is owed and it stays readable. */
void umn_queue_detach(struct umn_queue *queue, struct umn_slot *slot)
{
	spin_lock(&queue->lock);
	slot->attached = false;
	list_del_init(&slot->link);
	spin_unlock(&queue->lock);
}

/* Returns whether the caller must wake the readers, now or later. */
bool umn_queue_post(struct umn_queue *queue, struct umn_slot *slot, struct umn_range changed,
		    bool may_be_harmless)
{
	bool wake;

	changed.start = max(changed.start, slot->watched.start);
	changed.end = min(changed.end, slot->watched.end);
	if (umn_range_empty(changed))
		return false;

	spin_lock(&queue->lock);
	if (slot->state != UMN_SLOT_SEALED || !may_be_harmless)
		slot->state = UMN_SLOT_FIRED;
	umn_slot_merge(slot, changed, true);
	wake = umn_queue_publish(queue, slot);
	spin_unlock(&queue->lock);
	return wake;
}

/* Fails if anything was ever posted to the slot, or if it is sealed already. */
bool umn_queue_seal(struct umn_queue *queue, struct umn_slot *slot)
{
	bool untouched;

	spin_lock(&queue->lock);
	untouched = slot->state == UMN_SLOT_UNTOUCHED;
	if (untouched)
		slot->state = UMN_SLOT_SEALED;
	spin_unlock(&queue->lock);
	return untouched;
}

void umn_queue_unseal(struct umn_queue *queue, struct umn_slot *slot)
{
	spin_lock(&queue->lock);
	slot->state = UMN_SLOT_FIRED;
	spin_unlock(&queue->lock);
}

u64 umn_queue_now(struct umn_queue *queue)
{
	u64 now;

	spin_lock(&queue->lock);
	now = queue->counter.value;
	spin_unlock(&queue->lock);
	return now;
}

bool umn_queue_readable(struct umn_queue *queue)
{
	bool readable;

	spin_lock(&queue->lock);
	readable = !list_empty(&queue->slots) || queue->reported != queue->counter.value;
	spin_unlock(&queue->lock);
	return readable;
}

/*
 * Dropped events fill no buffer, so a read could chase sealed slots for ever.
 * It passes the counter's value when it began, and gets a LAST in front of a
 * sealed slot that was queued since.
 */
bool umn_queue_take(struct umn_queue *queue, u64 began, struct umn_delivery *delivery)
{
	struct ummunotify_event *event = &delivery->event;
	struct umn_slot *slot;
	bool taken = true;
	u64 last;

	memset(delivery, 0, sizeof(*delivery));

	spin_lock(&queue->lock);
	slot = list_first_entry_or_null(&queue->slots, struct umn_slot, link);
	last = queue->counter.value;
	if (slot && slot->state == UMN_SLOT_SEALED && slot->queued_after >= began &&
	    slot->queued_after > queue->reported) {
		last = slot->queued_after;
		slot = NULL;
	}

	if (slot) {
		event->type = UMMUNOTIFY_EVENT_TYPE_INVAL;
		event->flags = slot->exact ? UMMUNOTIFY_EVENT_FLAG_HINT : 0;
		event->hint_start = slot->changed.start;
		event->hint_end = slot->changed.end;
		event->user_cookie_counter = slot->cookie;
		delivery->slot = slot;
		delivery->sealed = slot->state == UMN_SLOT_SEALED;
		slot->changed = (struct umn_range){};
		list_del_init(&slot->link);
	} else if (queue->reported != last) {
		event->type = UMMUNOTIFY_EVENT_TYPE_LAST;
		event->user_cookie_counter = last;
		delivery->reported_before = queue->reported;
		queue->reported = last;
	} else {
		taken = false;
	}
	spin_unlock(&queue->lock);
	return taken;
}

void umn_queue_put_back(struct umn_queue *queue, const struct umn_delivery *delivery)
{
	const struct ummunotify_event *event = &delivery->event;
	struct umn_slot *slot = delivery->slot;

	spin_lock(&queue->lock);
	if (slot) {
		struct umn_range changed = {event->hint_start, event->hint_end};

		/* It may have been posted to, and queued again, in the meantime. */
		umn_slot_merge(slot, changed, event->flags & UMMUNOTIFY_EVENT_FLAG_HINT);
		list_move(&slot->link, &queue->slots);
	} else {
		queue->reported = delivery->reported_before;
	}
	spin_unlock(&queue->lock);

	/* Someone may have found the queue empty and gone to sleep. */
	umn_queue_wake(queue);
}
