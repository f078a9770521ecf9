/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tells ordinary memory from the kinds that can change with no notifier call. */
#ifndef UMN_ORDINARY_H
#define UMN_ORDINARY_H

struct mm_struct;

int umn_check_ordinary(struct mm_struct *mm, unsigned long start, unsigned long end);

#endif
