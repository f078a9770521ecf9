/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What older kernels lack. */
#ifndef UMN_COMPAT_H
#define UMN_COMPAT_H

#include <linux/mm.h>
#include <linux/rbtree.h>

#include "features.h"

static inline bool umn_page_is_pinned(struct page *page)
{
#ifdef HAVE_FOLIO_MAYBE_DMA_PINNED
	return folio_maybe_dma_pinned(page_folio(page));
#else
	return page_maybe_dma_pinned(page);
#endif
}

#ifndef HAVE_FOLL_NOFAULT
/* This too causes no fault. It would not migrate a page, but ours are pinned already. */
#define FOLL_NOFAULT FOLL_FAST_ONLY
#endif

/* For a page that user space maps. Where a charged page is marked in its map count, it cannot be. */
#ifdef HAVE_MAPPABLE_KMEM
#define UMN_GFP_MAPPED GFP_KERNEL_ACCOUNT
#else
#define UMN_GFP_MAPPED GFP_KERNEL
#endif

#ifndef HAVE_RB_FIND
static inline struct rb_node *rb_find(const void *key, const struct rb_root *tree,
				      int (*compare)(const void *, const struct rb_node *))
{
	struct rb_node *node;
	int order;

	for (node = tree->rb_node; node; node = order < 0 ? node->rb_left : node->rb_right) {
		order = compare(key, node);
		if (!order)
			break;
	}
	return node;
}

/* Returns the node that is equal to it, if there is one, and then does not add it. */
static inline struct rb_node *rb_find_add(struct rb_node *node, struct rb_root *tree,
					  int (*compare)(struct rb_node *, const struct rb_node *))
{
	struct rb_node **link, *parent = NULL;
	int order;

	for (link = &tree->rb_node; *link; link = order < 0 ? &parent->rb_left : &parent->rb_right) {
		parent = *link;
		order = compare(node, parent);
		if (!order)
			return parent;
	}
	rb_link_node(node, parent, link);
	rb_insert_color(node, tree);
	return NULL;
}
#endif

#ifndef HAVE_VMA_LOOKUP
static inline struct vm_area_struct *vma_lookup(struct mm_struct *mm, unsigned long addr)
{
	return find_vma_intersection(mm, addr, addr + 1);
}
#endif

#ifndef HAVE_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

#endif
