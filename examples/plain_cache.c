/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#include "plain_cache.h"
#include "check.h"

struct ibv_mr *plain_cache_get(struct plain_cache *cache, void *addr, size_t length)
{
	for (int i = 0; i < cache->count; i++)
		if (cache->entries[i]->addr == addr && cache->entries[i]->length >= length)
			return cache->entries[i];

	if (cache->count == PLAIN_CACHE_SLOTS)
		plain_cache_clear(cache);
	struct ibv_mr *mr = ibv_reg_mr(cache->pd, addr, length, IBV_ACCESS_LOCAL_WRITE);
	MUST(mr);
	cache->entries[cache->count++] = mr;
	return mr;
}

void plain_cache_clear(struct plain_cache *cache)
{
	while (cache->count > 0)
		MUST_SUCCEED(ibv_dereg_mr(cache->entries[--cache->count]));
}
