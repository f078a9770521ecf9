// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Unloads the library that it is given while a cache is warm, and carries on using memory.
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <infiniband/vext_mr_cache.h>

static struct ibv_mr the_mr;
static atomic_int deregistered;
static struct vext_mr_cache *cache;

static struct ibv_mr *reg(void *arg, struct ibv_pd *pd, const struct vext_mr_request *request,
			  void **context)
{
	(void)arg, (void)pd, (void)request, (void)context;
	return &the_mr;
}

static int dereg(void *arg, struct ibv_mr *mr, void *context)
{
	(void)arg, (void)mr, (void)context;
	deregistered++;
	return 0;
}

static int failed(const char *what)
{
	fprintf(stderr, "failed: %s\n", what);
	return 1;
}

int main(int argc, char **argv)
{
	void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
	if (!library)
		return failed("dlopen");
	__typeof__(ibv_get_ext_op) *get_op = dlsym(library, "ibv_get_ext_op");
	const struct vext_mr_cache_ops *ops = get_op(NULL, VEXT_MR_CACHE_OPS);
	const struct vext_mr_registrar registrar = {sizeof(registrar), reg, dereg, NULL};
	const struct vext_mr_cache_attr attr = {.size = sizeof(attr), .registrar = &registrar};
	cache = ops ? ops->open(NULL, &attr) : NULL;
	char *buffer = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (!cache || ops->put(cache, ops->get(cache, buffer, 1, 0, 0)) || deregistered)
		return failed("caching a buffer");

	if (dlclose(library) || munmap(buffer, 1))
		return failed("dlclose and munmap");
	for (int waited = 0; !deregistered && waited < 30000; waited++)
		usleep(1000);
	return deregistered == 1 && ops->close(cache) == 0 ? 0 : failed("releasing the dead pin");
}
