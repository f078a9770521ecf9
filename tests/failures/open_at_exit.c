// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* LeakSanitizer must find nothing in a program that ends with its cache open and warm. */
#include <stdlib.h>

#include <infiniband/vext_mr_cache.h>

static struct ibv_mr *reg(void *arg, struct ibv_pd *pd, const struct vext_mr_request *request,
			  void **context)
{
	(void)arg, (void)pd, (void)request;
	*context = malloc(1);
	return calloc(1, sizeof(struct ibv_mr));
}

static int dereg(void *arg, struct ibv_mr *mr, void *context)
{
	(void)arg;
	free(context);
	free(mr);
	return 0;
}

int main(void)
{
	static const struct vext_mr_registrar registrar = {sizeof(registrar), reg, dereg};
	static const struct vext_mr_cache_attr attr = {.size = sizeof(attr),
						       .registrar = &registrar};
	static char *buffer;
	const struct vext_mr_cache_ops *ops = ibv_get_ext_op(NULL, VEXT_MR_CACHE_OPS);
	struct vext_mr_cache *cache = ops ? ops->open(NULL, &attr) : NULL;

	buffer = calloc(16, 1 << 16);
	for (size_t i = 0; cache && i < 16; i++)
		if (ops->put(cache, ops->get(cache, buffer + (i << 16), 8, 0, 0)))
			return 1;
	return !cache || !ops->get(cache, buffer, 8, 0, VEXT_MR_LOOKUP);
}
