// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/jiffies.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/pid.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "compat.h"
#include "depth.h"
#include "ordinary.h"
#include "quota.h"
#include "seal.h"
#include "watch.h"

/* How many watches the last close removes before it lets others run. */
#define UMN_TEARDOWN_BATCH 1024

/*
 * A watch is called once for each mapping under it, so a stack of watches over
 * many mappings of a file multiplies the work of whoever truncates it. Only
 * this many over a page are free. Any further one is deep, and is charged for
 * each of its pages, as each could be a mapping.
 */
#define UMN_FREE_DEPTH 16

/* What checking seals may cost from one LAST event to the next. Past that, events are delivered. */
#define UMN_CHECK_PAGES (1UL << 20)
#define UMN_CHECK_JIFFIES (HZ / 4)

struct umn_watch {
	struct mmu_interval_notifier notifier;
	struct umn_watch_set *set;
	struct rb_node node;
	struct umn_slot slot;
	struct umn_layer layer;
	unsigned long deep_pages; /* what it was charged */
	struct umn_seal *seal;
	u64 serial; /* tells it from an earlier watch with the same cookie */
	struct work_struct settle;
	unsigned long settled_seq; /* the invalidations up to this one have ended */
};

static struct kmem_cache *umn_watch_cache;
/* Apart from umn_close_queue, as one user can keep all of its workers waiting. */
static struct workqueue_struct *umn_settle_queue;

int umn_watches_init(void)
{
	umn_watch_cache = KMEM_CACHE(umn_watch, SLAB_ACCOUNT);
	if (!umn_watch_cache)
		return -ENOMEM;
	umn_settle_queue = alloc_workqueue("ummunotify-settle", WQ_UNBOUND, 0);
	if (!umn_settle_queue) {
		kmem_cache_destroy(umn_watch_cache);
		return -ENOMEM;
	}
	return 0;
}

void umn_watches_exit(void)
{
	destroy_workqueue(umn_settle_queue);
	kmem_cache_destroy(umn_watch_cache);
}

static bool umn_is_reportable(const struct mmu_notifier_range *range)
{
	switch (range->event) {
	case MMU_NOTIFY_PROTECTION_VMA:
	case MMU_NOTIFY_PROTECTION_PAGE:
	case MMU_NOTIFY_SOFT_DIRTY:
		/* The same pages stay mapped. */
		return false;
	default:
		/*
		 * From MMU_NOTIFY_RELEASE on, nobody is left who may read an
		 * event, and after an exec its SIGIO would kill the new image.
		 */
		return atomic_read(&range->mm->mm_users) > 0;
	}
}

/* Runs before the page tables change, in any task. It need not sleep, so it never refuses. */
static bool umn_watch_invalidate(struct mmu_interval_notifier *notifier,
				 const struct mmu_notifier_range *range, unsigned long seq)
{
	struct umn_watch *watch = container_of(notifier, struct umn_watch, notifier);
	struct umn_range changed = {range->start, range->end};
	struct umn_queue *queue = watch->set->queue;

	/* Only for mmu_interval_read_begin(), and before the post, so that a taker sees it. */
	mmu_interval_set_seq(notifier, seq);

	if (umn_is_reportable(range) &&
	    umn_queue_post(queue, &watch->slot, changed, range->event == MMU_NOTIFY_CLEAR)) {
		/* Only the owner pays for waking, and not in reclaim, which others wait for. */
		if (current->mm == range->mm && !(current->flags & PF_MEMALLOC))
			umn_queue_wake(queue);
		else
			umn_queue_wake_later(queue);
	}

	/* The core's loop over as many as a million watches has no such point. */
	if (mmu_notifier_range_blockable(range))
		cond_resched();
	return true;
}

static const struct mmu_interval_notifier_ops umn_watch_ops = {
	.invalidate = umn_watch_invalidate,
};

static void umn_watch_settle_work(struct work_struct *work)
{
	struct umn_watch *watch = container_of(work, struct umn_watch, settle);

	/* Pairs with umn_watch_settled(), which goes on to read the page tables. */
	smp_store_release(&watch->settled_seq, mmu_interval_read_begin(&watch->notifier));
	wake_up(&watch->set->settled);
}

static bool umn_watch_settled(struct umn_watch *watch, unsigned long seq)
{
	/* Pairs with umn_watch_settle_work(). */
	return (long)(smp_load_acquire(&watch->settled_seq) - seq) >= 0;
}

/*
 * Waits for the invalidations that have called the watch to end. The core only
 * offers to wait, unkillably, for a moment when the whole mm has none under way,
 * which may never come. So a worker does that, and we wait for the worker.
 */
static bool umn_watch_settle(struct umn_watch *watch)
{
	unsigned long seq = READ_ONCE(watch->notifier.invalidate_seq);
	struct umn_watch_set *set = watch->set;
	long left;

	/* One invalidation usually calls many watches. */
	if (seq == set->settled_seq)
		return true;

	WRITE_ONCE(watch->settled_seq, seq - 1);
	queue_work(umn_settle_queue, &watch->settle);
	left = wait_event_killable_timeout(set->settled, umn_watch_settled(watch, seq),
					   UMN_CHECK_JIFFIES - set->jiffies_waited);
	set->jiffies_waited = UMN_CHECK_JIFFIES - max(left, 0L);
	if (left > 0)
		set->settled_seq = seq;
	return left > 0;
}

static int umn_watch_add_layer(struct umn_watch *watch)
{
	struct umn_range range = watch->slot.watched;
	struct umn_watch_set *set = watch->set;
	int beneath = umn_depth_add(set->depth, &watch->layer, range.start, range.end);

	if (beneath < 0)
		return beneath;
	if (beneath < UMN_FREE_DEPTH)
		return 0;

	watch->deep_pages = umn_range_pages(range);
	if (umn_quota_charge_deep(set->quota, watch->deep_pages))
		return 0;
	umn_depth_remove(set->depth, &watch->layer);
	return -ENOSPC;
}

static void umn_watch_remove_layer(struct umn_watch *watch)
{
	if (watch->deep_pages)
		umn_quota_uncharge_deep(watch->set->quota, watch->deep_pages);
	umn_depth_remove(watch->set->depth, &watch->layer);
}

/* The new watch remembers every later invalidation, but reports none until it is attached. */
static struct umn_watch *umn_watch_create(struct umn_watch_set *set, u64 cookie,
					  struct umn_range range)
{
	struct umn_watch *watch;
	int ret;

	if (!umn_quota_charge(set->quota))
		return ERR_PTR(-ENOSPC);

	watch = kmem_cache_zalloc(umn_watch_cache, GFP_KERNEL_ACCOUNT);
	if (!watch) {
		ret = -ENOMEM;
		goto uncharge;
	}
	watch->set = set;
	INIT_WORK(&watch->settle, umn_watch_settle_work);
	umn_slot_init(&watch->slot, cookie, range);

	ret = umn_watch_add_layer(watch);
	if (ret)
		goto free;

	ret = mmu_interval_notifier_insert(&watch->notifier, set->mm, range.start,
					   range.end - range.start, &umn_watch_ops);
	if (ret) {
		/* An mm's first notifier gives way to any signal, which callers do not expect. */
		if (ret == -EINTR)
			ret = -ERESTARTNOINTR;
		goto remove_layer;
	}

	/*
	 * An invalidation that is under way will not call us, and may not have
	 * cleared the page tables yet: the caller would pin pages that are
	 * about to go. This waits for it to end.
	 */
	mmu_interval_read_begin(&watch->notifier);
	return watch;

remove_layer:
	umn_watch_remove_layer(watch);
free:
	kmem_cache_free(umn_watch_cache, watch);
uncharge:
	umn_quota_uncharge(set->quota);
	return ERR_PTR(ret);
}

/* Waits for running callbacks, so the queue's lock must not be held. */
static void umn_watch_destroy(struct umn_watch *watch)
{
	cancel_work_sync(&watch->settle);
	mmu_interval_notifier_remove(&watch->notifier);
	umn_seal_destroy(watch->seal, watch->set->quota);
	umn_watch_remove_layer(watch);
	umn_quota_uncharge(watch->set->quota);
	kmem_cache_free(umn_watch_cache, watch);
}

static struct umn_watch *umn_watch_of(const struct rb_node *node)
{
	return rb_entry(node, struct umn_watch, node);
}

static int umn_compare_cookie(const void *key, const struct rb_node *node)
{
	u64 wanted = *(const u64 *)key;
	u64 cookie = umn_watch_of(node)->slot.cookie;

	if (wanted < cookie)
		return -1;
	return wanted > cookie;
}

static int umn_compare_watches(struct rb_node *node, const struct rb_node *other)
{
	return umn_compare_cookie(&umn_watch_of(node)->slot.cookie, other);
}

/* Once this has succeeded, another thread may unregister and free the watch. */
static int umn_watch_set_add(struct umn_watch_set *set, struct umn_watch *watch)
{
	int ret = 0;

	if (mutex_lock_killable(&set->lock))
		return -EINTR;
	watch->serial = ++set->serial;
	if (rb_find_add(&watch->node, &set->by_cookie, umn_compare_watches))
		ret = -EINVAL;
	else
		umn_queue_attach(set->queue, &watch->slot);
	mutex_unlock(&set->lock);
	return ret;
}

int umn_watch_register(struct umn_watch_set *set, u64 cookie, struct umn_range range, u32 flags)
{
	struct umn_watch *watch = umn_watch_create(set, cookie, range);
	int ret = 0;

	if (IS_ERR(watch))
		return PTR_ERR(watch);

	/* With the notifier in place, a mapping that is replaced after this check is reported. */
	if (flags & UMMUNOTIFY_REGISTER_ORDINARY)
		ret = umn_check_ordinary(set->mm, range.start, range.end);
	if (!ret)
		ret = umn_watch_set_add(set, watch);
	if (ret)
		umn_watch_destroy(watch);
	return ret;
}

int umn_watch_unregister(struct umn_watch_set *set, u64 cookie)
{
	struct rb_node *node;

	if (mutex_lock_killable(&set->lock))
		return -EINTR;
	node = rb_find(&cookie, &set->by_cookie, umn_compare_cookie);
	if (node) {
		rb_erase(node, &set->by_cookie);
		umn_queue_detach(set->queue, &umn_watch_of(node)->slot);
	}
	mutex_unlock(&set->lock);

	if (!node)
		return -EINVAL;
	umn_watch_destroy(umn_watch_of(node));
	return 0;
}

/* Pinning can take long, and so is done between two looks at the watch, without the lock. */
int umn_watch_seal(struct umn_watch_set *set, u64 cookie)
{
	struct umn_range range = {};
	struct umn_seal *seal;
	struct rb_node *node;
	u64 serial = 0;
	int ret = 0;

	if (mutex_lock_killable(&set->lock))
		return -EINTR;
	node = rb_find(&cookie, &set->by_cookie, umn_compare_cookie);
	if (node) {
		range = umn_watch_of(node)->slot.watched;
		serial = umn_watch_of(node)->serial;
	}
	mutex_unlock(&set->lock);
	if (!node)
		return -EINVAL;

	seal = umn_seal_create(set->quota, range);
	if (IS_ERR(seal))
		return PTR_ERR(seal);

	if (mutex_lock_killable(&set->lock)) {
		ret = -EINTR;
		goto out;
	}
	node = rb_find(&cookie, &set->by_cookie, umn_compare_cookie);
	if (!node || umn_watch_of(node)->serial != serial)
		ret = -EINVAL;
	else if (!umn_queue_seal(set->queue, &umn_watch_of(node)->slot))
		ret = -EBUSY;
	else
		umn_watch_of(node)->seal = seal;
	mutex_unlock(&set->lock);
out:
	if (ret)
		umn_seal_destroy(seal, set->quota);
	return ret;
}

/*
 * Whether the sealed pages outlived the invalidations behind this event. One
 * that began after the take has queued the slot again, and is judged then.
 */
static bool umn_watch_is_intact(struct umn_watch *watch, const struct ummunotify_event *event)
{
	struct umn_range changed = {event->hint_start, event->hint_end};
	struct umn_watch_set *set = watch->set;

	if (set->pages_checked >= UMN_CHECK_PAGES || set->jiffies_waited >= UMN_CHECK_JIFFIES)
		return false;
	set->pages_checked += umn_range_pages(changed);

	return umn_watch_settle(watch) && umn_seal_matches(watch->seal, changed);
}

bool umn_watch_take(struct umn_watch_set *set, u64 began, struct umn_delivery *delivery)
{
	lockdep_assert_held(&set->lock);

	while (umn_queue_take(set->queue, began, delivery)) {
		if (!delivery->slot) {
			set->pages_checked = 0;
			set->jiffies_waited = 0;
		}
		if (!delivery->sealed)
			return true;
		if (!umn_watch_is_intact(container_of(delivery->slot, struct umn_watch, slot),
					 &delivery->event)) {
			umn_queue_unseal(set->queue, delivery->slot);
			return true;
		}
	}
	return false;
}

/* Binds the set to the caller's address space, process and quota. */
int umn_watch_set_init(struct umn_watch_set *set, struct umn_queue *queue)
{
	set->quota = umn_quota_get();
	if (!set->quota)
		return -ENOMEM;
	set->depth = umn_depth_get(current->mm);
	if (!set->depth) {
		umn_quota_put(set->quota);
		return -ENOMEM;
	}

	set->mm = current->mm;
	mmgrab(set->mm);
	set->opener = get_pid(task_tgid(current));
	set->queue = queue;
	mutex_init(&set->lock);
	init_waitqueue_head(&set->settled);
	set->by_cookie = RB_ROOT;
	return 0;
}

/* From Linux 6.17 a discard takes only its own mapping's lock. These end with the mmap lock. */
static void umn_lock_each_vma(struct mm_struct *mm)
{
#ifdef CONFIG_PER_VMA_LOCK
	VMA_ITERATOR(iterator, mm, 0);
	struct vm_area_struct *vma;

	for_each_vma(iterator, vma) {
		vma_start_write(vma);
		cond_resched();
	}
#endif
}

/* Destroys a batch of watches in post-order, from node on. Returns the first one left. */
static struct rb_node *umn_watch_destroy_batch(struct umn_watch_set *set, struct rb_node *node)
{
	/*
	 * Each removal waits out the invalidations under way, and each of those
	 * may visit every watch: a thread that kept discarding would make the
	 * close quadratic. So hold the owner's threads off, if it has any.
	 */
	bool alive = mmget_not_zero(set->mm);
	bool exclude = alive && !mmap_write_lock_killable(set->mm);
	int count;

	/* A set that has never had many watches is not worth the walk. */
	if (exclude && set->serial > UMN_TEARDOWN_BATCH)
		umn_lock_each_vma(set->mm);
	for (count = 0; node && count < UMN_TEARDOWN_BATCH; count++) {
		struct umn_watch *watch = umn_watch_of(node);

		node = rb_next_postorder(node);
		umn_queue_detach(set->queue, &watch->slot);
		umn_watch_destroy(watch);
	}

	if (exclude)
		mmap_write_unlock(set->mm);
	if (alive)
		mmput(set->mm);
	return node;
}

/*
 * Removing watches waits, unkillably, for as long as their owner likes. The
 * owner may do that itself, and so may its process after an exit or exec, so
 * that its pins are gone by the time that its parent learns of the exit.
 */
bool umn_watch_set_may_destroy(struct umn_watch_set *set)
{
	if (RB_EMPTY_ROOT(&set->by_cookie) || current->mm == set->mm)
		return true;
	return task_tgid(current) == set->opener && !atomic_read(&set->mm->mm_users);
}

void umn_watch_set_destroy(struct umn_watch_set *set)
{
	struct rb_node *node = rb_first_postorder(&set->by_cookie);

	while (node) {
		node = umn_watch_destroy_batch(set, node);
		cond_resched();
	}

	mutex_destroy(&set->lock);
	umn_depth_put(set->depth);
	put_pid(set->opener);
	mmdrop(set->mm);
	umn_quota_put(set->quota);
}
