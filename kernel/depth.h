/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The cap on how many watches lie over one page of an address space, across all descriptors. */
#ifndef UMN_DEPTH_H
#define UMN_DEPTH_H

#include <linux/rbtree.h>

struct mm_struct;
struct umn_depth;

/* Of a sequence of edges: the sum of their steps, and the highest that the running sum gets. */
struct umn_profile {
	int sum;
	int peak;
};

/* Where a watch begins or ends. */
struct umn_edge {
	struct rb_node node;
	unsigned long key;
	int step;
	struct umn_profile subtree;
};

struct umn_layer {
	struct umn_edge rise;
	struct umn_edge fall;
};

/* The caller holds mm by mmgrab() until the put. */
struct umn_depth *umn_depth_get(struct mm_struct *mm);
void umn_depth_put(struct umn_depth *depth);

int umn_depth_add(struct umn_depth *depth, struct umn_layer *layer, unsigned long start,
		  unsigned long end);
void umn_depth_remove(struct umn_depth *depth, struct umn_layer *layer);

#endif
