/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What one user may hold, across all descriptors and processes: watches, pages and one worker. */
#ifndef UMN_QUOTA_H
#define UMN_QUOTA_H

#include <linux/llist.h>

struct umn_quota;

struct umn_deferred {
	struct llist_node link;
	void (*run)(struct umn_deferred *deferred);
};

struct umn_quota *umn_quota_get(void);
void umn_quota_put(struct umn_quota *quota);

bool umn_quota_charge(struct umn_quota *quota);
void umn_quota_uncharge(struct umn_quota *quota);
bool umn_quota_charge_deep(struct umn_quota *quota, unsigned long pages);
void umn_quota_uncharge_deep(struct umn_quota *quota, unsigned long pages);
bool umn_quota_charge_pages(struct umn_quota *quota, unsigned long count);
void umn_quota_uncharge_pages(struct umn_quota *quota, unsigned long count);

/* The caller's reference to the quota must last until run() is called, which may put it. */
void umn_quota_defer(struct umn_quota *quota, struct umn_deferred *deferred);

#endif
