// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/atomic.h>
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/hashtable.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/refcount.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>

#include "main.h"
#include "quota.h"

static unsigned long max_user_watches = 1048576;
module_param(max_user_watches, ulong, 0644);
MODULE_PARM_DESC(max_user_watches, "Most watches that one user may hold (default 1048576)");

static unsigned long max_user_deep_pages = 1048576;
module_param(max_user_deep_pages, ulong, 0644);
MODULE_PARM_DESC(max_user_deep_pages, "Most pages in one user's deep watches (default 1048576)");

struct umn_quota {
	struct hlist_node link;
	kuid_t uid;
	refcount_t files;
	atomic_long_t watches;
	atomic_long_t deep_pages;
	atomic_long_t pages;
	struct llist_head deferred;
	struct work_struct work;
};

static DEFINE_HASHTABLE(umn_quotas, 6);
static DEFINE_MUTEX(umn_quotas_lock);

static struct umn_quota *umn_quota_find(kuid_t uid)
{
	struct umn_quota *quota;

	hash_for_each_possible(umn_quotas, quota, link, __kuid_val(uid))
		if (uid_eq(quota->uid, uid))
			return quota;
	return NULL;
}

/*
 * Whoever makes a user namespace answers for all the ids in it, or subordinate
 * ids would multiply the caps. Root does not: the users of a system container
 * would share one quota with each other and with the host's root.
 */
static kuid_t umn_answerable_user(void)
{
	kuid_t uid = current_uid();
	struct user_namespace *ns;

	for (ns = current_user_ns(); ns; ns = ns->parent)
		if (!uid_eq(ns->owner, GLOBAL_ROOT_UID))
			uid = ns->owner;
	return uid;
}

static void umn_quota_run_deferred(struct work_struct *work)
{
	struct umn_quota *quota = container_of(work, struct umn_quota, work);
	struct llist_node *batch = llist_reverse_order(llist_del_all(&quota->deferred));
	struct umn_deferred *deferred, *next;

	/* The last one may free the quota. If the work is queued again, a later one holds it. */
	llist_for_each_entry_safe(deferred, next, batch, link) {
		deferred->run(deferred);
		module_put(THIS_MODULE);
	}
}

/* One user's calls take turns in one worker, so those that wait hold up no other user's. */
void umn_quota_defer(struct umn_quota *quota, struct umn_deferred *deferred)
{
	/* So that unloading is refused, and does not wait for the user. */
	__module_get(THIS_MODULE);
	/* Only the first of a batch queues the work, so nothing can free the quota before that. */
	if (llist_add(&deferred->link, &quota->deferred))
		queue_work(umn_close_queue, &quota->work);
}

/* The caller's quota, or NULL if there is no memory. */
struct umn_quota *umn_quota_get(void)
{
	kuid_t uid = umn_answerable_user();
	struct umn_quota *quota, *spare;

	/* Before the lock, so that one cgroup's reclaim does not hold up other users. */
	spare = kzalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT);
	if (!spare)
		return NULL;
	spare->uid = uid;
	refcount_set(&spare->files, 1);
	init_llist_head(&spare->deferred);
	INIT_WORK(&spare->work, umn_quota_run_deferred);

	mutex_lock(&umn_quotas_lock);
	quota = umn_quota_find(uid);
	if (quota)
		refcount_inc(&quota->files);
	else
		hash_add(umn_quotas, &spare->link, __kuid_val(uid));
	mutex_unlock(&umn_quotas_lock);

	if (!quota)
		return spare;
	kfree(spare);
	return quota;
}

void umn_quota_put(struct umn_quota *quota)
{
	if (!refcount_dec_and_mutex_lock(&quota->files, &umn_quotas_lock))
		return;
	hash_del(&quota->link);
	mutex_unlock(&umn_quotas_lock);

	WARN_ON_ONCE(atomic_long_read(&quota->watches) || atomic_long_read(&quota->deep_pages) ||
		     atomic_long_read(&quota->pages));
	kfree(quota);
}

static bool umn_add_within(atomic_long_t *total, unsigned long count, unsigned long cap)
{
	long held = atomic_long_read(total);

	do {
		if (count > cap || (unsigned long)held > cap - count)
			return false;
	} while (!atomic_long_try_cmpxchg(total, &held, held + count));
	return true;
}

bool umn_quota_charge(struct umn_quota *quota)
{
	return umn_add_within(&quota->watches, 1, READ_ONCE(max_user_watches));
}

void umn_quota_uncharge(struct umn_quota *quota)
{
	atomic_long_dec(&quota->watches);
}

bool umn_quota_charge_deep(struct umn_quota *quota, unsigned long pages)
{
	return umn_add_within(&quota->deep_pages, pages, READ_ONCE(max_user_deep_pages));
}

void umn_quota_uncharge_deep(struct umn_quota *quota, unsigned long pages)
{
	atomic_long_sub(pages, &quota->deep_pages);
}

/* The count is our own, so that a seal leaves the caller as much room for other pins as before. */
bool umn_quota_charge_pages(struct umn_quota *quota, unsigned long count)
{
	unsigned long held = atomic_long_add_return(count, &quota->pages);

	if (held <= rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT || capable(CAP_IPC_LOCK))
		return true;
	umn_quota_uncharge_pages(quota, count);
	return false;
}

void umn_quota_uncharge_pages(struct umn_quota *quota, unsigned long count)
{
	atomic_long_sub(count, &quota->pages);
}
