/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The obvious registration cache, keyed by address. It is wrong: nothing tells it of a free. */
#ifndef PLAIN_CACHE_H
#define PLAIN_CACHE_H

#include <infiniband/verbs.h>

enum {
	PLAIN_CACHE_SLOTS = 16
};

struct plain_cache {
	struct ibv_pd *pd;
	struct ibv_mr *entries[PLAIN_CACHE_SLOTS];
	int count;
};

struct ibv_mr *plain_cache_get(struct plain_cache *cache, void *addr, size_t length);
void plain_cache_clear(struct plain_cache *cache);

#endif
