/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What older kernels lack. */
#ifndef UMN_COMPAT_H
#define UMN_COMPAT_H

#include <linux/mm.h>

#ifndef HAVE_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

#endif
