// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/atomic.h>
#include <linux/capability.h>
#include <linux/hashtable.h>
#include <linux/moduleparam.h>
#include <linux/mutex.h>
#include <linux/refcount.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "quota.h"

static unsigned long max_user_watches = 1048576;
module_param(max_user_watches, ulong, 0644);
MODULE_PARM_DESC(max_user_watches, "Most watches that one user may hold (default 1048576)");

struct umn_quota {
	struct hlist_node link;
	kuid_t uid;
	refcount_t files;
	atomic_long_t watches;
	atomic_long_t pages;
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

/* Returns NULL if there is no memory. */
struct umn_quota *umn_quota_get(kuid_t uid)
{
	struct umn_quota *quota, *spare;

	/* Before the lock, so that one cgroup's reclaim does not hold up other users. */
	spare = kzalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT);
	if (!spare)
		return NULL;
	spare->uid = uid;
	refcount_set(&spare->files, 1);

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

	WARN_ON_ONCE(atomic_long_read(&quota->watches) || atomic_long_read(&quota->pages));
	kfree(quota);
}

bool umn_quota_charge(struct umn_quota *quota)
{
	long held = atomic_long_read(&quota->watches);

	do {
		if ((unsigned long)held >= READ_ONCE(max_user_watches))
			return false;
	} while (!atomic_long_try_cmpxchg(&quota->watches, &held, held + 1));
	return true;
}

void umn_quota_uncharge(struct umn_quota *quota)
{
	atomic_long_dec(&quota->watches);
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
