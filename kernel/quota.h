/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The caps on one user's watches and sealed pages, across all descriptors and processes. */
#ifndef UMN_QUOTA_H
#define UMN_QUOTA_H

#include <linux/uidgid.h>

struct umn_quota;

struct umn_quota *umn_quota_get(kuid_t uid);
void umn_quota_put(struct umn_quota *quota);
bool umn_quota_charge(struct umn_quota *quota);
void umn_quota_uncharge(struct umn_quota *quota);
bool umn_quota_charge_pages(struct umn_quota *quota, unsigned long count);
void umn_quota_uncharge_pages(struct umn_quota *quota, unsigned long count);

#endif
