/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef UMN_MAIN_H
#define UMN_MAIN_H

#include <linux/workqueue.h>

/*
 * Does the work that an owner must not leave to another process. Of one user's
 * items at most one may wait for that user, or it could hold every worker.
 */
extern struct workqueue_struct *umn_workqueue;

#endif
