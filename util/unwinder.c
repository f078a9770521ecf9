/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Each of our objects has its own copy of the unwinder, which sets itself up when it first starts
 * to unwind. A thread that is cancelled is unwound by libc's copy, and ours would abort on joining
 * in unprepared.
 */
#include <unwind.h>

static _Unwind_Reason_Code stop(struct _Unwind_Context *context, void *arg)
{
	(void)context, (void)arg;
	return _URC_END_OF_STACK;
}

__attribute__((constructor)) static void prepare_unwinder(void)
{
	_Unwind_Backtrace(stop, 0);
}
