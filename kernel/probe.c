// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Enterprise kernels backport what is used below, so their version does not
 * tell whether it is there. Kbuild compiles this file once with each PROBE_X,
 * and defines HAVE_X in features.h if that works. It is not in the module.
 *
 * A probe can also fail for a reason of its own, so going without HAVE_X must
 * be safe on every kernel, or else fail to build.
 */
#include <linux/mm.h>
#include <linux/rbtree.h>

#ifndef CONFIG_MMU_NOTIFIER
#error "ummunotify needs a kernel with CONFIG_MMU_NOTIFIER"
#endif

#ifdef PROBE_MAPPABLE_KMEM
/* This clashes with the function that marks a charged page in its map count, if there is one. */
extern int __SetPageKmemcg;
#endif

static void __maybe_unused umn_probe(struct vm_area_struct *vma, struct page *page,
				     struct rb_root *tree, unsigned int *flags)
{
#ifdef PROBE_FOLIO_MAYBE_DMA_PINNED
	*flags = folio_maybe_dma_pinned(page_folio(page));
#endif
#ifdef PROBE_FOLL_NOFAULT
	*flags = FOLL_NOFAULT;
#endif
#ifdef PROBE_RB_FIND
	*flags = !rb_find(page, tree, NULL);
#endif
#ifdef PROBE_VMA_LOOKUP
	*flags = !vma_lookup(vma->vm_mm, 0);
#endif
#ifdef PROBE_VM_FLAGS_MOD
	vm_flags_mod(vma, 0, 0);
#endif
}
