/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef UMN_MAIN_H
#define UMN_MAIN_H

#include <linux/workqueue.h>

/*
 * These do the work that an owner must not leave to another process. Of one
 * user's closes at most one may wait for that user, or it could hold every
 * worker. Wake-ups wait for nobody, and so are kept apart from them.
 */
extern struct workqueue_struct *umn_close_queue, *umn_wake_queue;

#endif
