/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The pages that were under a watch when its owner had pinned them. */
#ifndef UMN_SEAL_H
#define UMN_SEAL_H

#include "queue.h"

struct umn_quota;
struct umn_seal;

/* Both look at the caller's address space. The range to match lies within the one sealed. */
struct umn_seal *umn_seal_create(struct umn_quota *quota, struct umn_range range);
bool umn_seal_matches(const struct umn_seal *seal, struct umn_range range);

void umn_seal_destroy(struct umn_seal *seal, struct umn_quota *quota);

#endif
