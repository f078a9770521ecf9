/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What an adapter does around the system calls that a program makes through libc. */
#ifndef VEXT_ADAPTERS_LIBC_H
#define VEXT_ADAPTERS_LIBC_H

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Each gets the call's number and six arguments, and keeps errno. They may be called from inside an
 * allocator or a signal handler, and before any constructor has run.
 */

/* Every adapter has this one: it reports the changes of pages that userfaultfd does not. */
void vext_report_silent_change(long number, const long *args, long result);

/* Only the adapter for libibverbs has these. */
void vext_before_system_call(long number, const long *args);
void vext_after_system_call(long number, const long *args);

#ifdef __cplusplus
}
#endif

#endif
