/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A vext-mr-cache that keeps its first registration for good: the self-tests must catch it.
 * Only flush ends that, and invalidate if STALE_CACHE is "curable". If it is "hangs", invalidate
 * does.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/verbs_ext_driver.h>
#include <infiniband/vext_mr_cache.h>

struct vext_mr_cache {
	struct vext_mr_registrar registrar;
	struct vext_mr entry;
};

static struct vext_mr_cache *open_cache(struct ibv_pd *pd, const struct vext_mr_cache_attr *attr)
{
	struct vext_mr_cache *cache = pd ? NULL : calloc(1, sizeof(*cache));

	if (cache)
		cache->registrar = *attr->registrar;
	return cache;
}

static int flush(struct vext_mr_cache *cache)
{
	if (cache->entry.mr)
		cache->registrar.dereg(cache->registrar.arg, cache->entry.mr, cache->entry.context);
	cache->entry.mr = NULL;
	return 0;
}

static int invalidate(struct vext_mr_cache *cache, void *addr, size_t length)
{
	const char *manner = getenv("STALE_CACHE");

	(void)addr;
	(void)length;
	while (manner && strcmp(manner, "hangs") == 0)
		pause();
	return manner ? flush(cache) : 0;
}

static int close_cache(struct vext_mr_cache *cache)
{
	flush(cache);
	free(cache);
	return 0;
}

static const struct vext_mr *get(struct vext_mr_cache *cache, void *addr, size_t length,
				 unsigned access, unsigned flags)
{
	const struct vext_mr_request request = {sizeof(request), access, addr, length};

	(void)flags;
	if (!cache->entry.mr)
		cache->entry.mr = cache->registrar.reg(cache->registrar.arg, NULL, &request,
						       &cache->entry.context);
	return cache->entry.mr ? &cache->entry : NULL;
}

static int put(struct vext_mr_cache *cache, const struct vext_mr *mr)
{
	return mr == &cache->entry ? 0 : EINVAL;
}

static int query(struct vext_mr_cache *cache, struct vext_mr_cache_stats *stats, size_t size)
{
	(void)size;
	stats->regions = cache->entry.mr != NULL;
	return 0;
}

static const char *monitor_name(enum vext_monitor monitor)
{
	(void)monitor;
	return "none";
}

static const struct vext_mr_cache_ops ops = {
	.header = {sizeof(ops), 1},
	.open = open_cache,
	.close = close_cache,
	.get = get,
	.put = put,
	.invalidate = invalidate,
	.flush = flush,
	.query = query,
	.monitor_name = monitor_name,
};

static const struct ibv_ext_driver driver = {
	.size = sizeof(driver),
	.name = VEXT_MR_CACHE_OPS,
	.context_ops = &ops.header,
};

IBV_EXT_DRIVER(driver)
