// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A library that is not linked to libibverbs, and takes its functions from dlsym. */
#include <dlfcn.h>
#include <stddef.h>

/* Registers and deregisters. Returns 0 or -1. */
int cycle_by_dlsym(void *pd, void *addr, size_t length)
{
	void *library = dlopen("libibverbs.so.1", RTLD_NOW);
	void *(*reg)(void *, void *, size_t, int) = dlvsym(library, "ibv_reg_mr", "IBVERBS_1.1");
	int (*dereg)(void *) = dlvsym(library, "ibv_dereg_mr", "IBVERBS_1.1");
	void *mr = reg(pd, addr, length, 1);
	int result = mr && !dereg(mr) ? 0 : -1;

	dlclose(library);
	return result;
}
