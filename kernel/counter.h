/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The generation counter, in a page that user space maps read-only. */
#ifndef UMN_COUNTER_H
#define UMN_COUNTER_H

#include <linux/types.h>

struct page;
struct vm_area_struct;

/* Its owner serialises umn_counter_raise() and the reading of value. */
struct umn_counter {
	struct page *page;
	u64 value;
};

int umn_counter_init(struct umn_counter *counter);
void umn_counter_destroy(struct umn_counter *counter);
void umn_counter_raise(struct umn_counter *counter);
int umn_counter_mmap(struct umn_counter *counter, struct vm_area_struct *vma);

#endif
