/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Usage: program PROVIDER [STEP...]
 * Starts the stand-in for libfabric, takes the steps, and prints what became of its cache.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <infiniband/vext_libfabric.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "stand_in.h"

static int take_step(const char *step)
{
	struct fid *cache = NULL;
	if (!strcmp(step, "import"))
		return vext_libfabric_import();
	if (!strcmp(step, "memhooks"))
		return setenv("FI_MR_CACHE_MONITOR", step, 1);
	if (!strcmp(step, "rival"))
		return fi_open(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache, NULL) !=
		       -FI_ENOSYS;
	if (!strcmp(step, "bypass")) {
		__typeof__(&fi_getinfo) own = NULL;
		*(void **)&own = dlsym(dlopen("libfabric.so.1", RTLD_NOW), "fi_getinfo");
		return own(0, NULL, NULL, 0, NULL, NULL);
	}
	return 1;
}

int main(int argc, char **argv)
{
	for (int i = 2; i < argc; i++)
		if (take_step(argv[i]))
			return 2;
	struct fi_fabric_attr attr = {.prov_name = argv[1]};
	fi_getinfo(0, NULL, NULL, 0, NULL, NULL);
	const char *later = getenv("THEN_MONITOR");
	if (later)
		setenv("VEXT_MONITOR", later, 1);
	/* Twice, as a layered provider makes it. */
	for (int i = 0; i < 2; i++)
		if (fi_fabric(&attr, NULL, NULL)) {
			puts("refused");
			return 0;
		}
	void *buffer = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const char *shown = getenv("SHOW");
	puts(shown ? getenv(shown) : stand_in_cache(argv[1], buffer, 4096));
	return 0;
}
