/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef COSTS_H
#define COSTS_H

#include <infiniband/vext_mr_cache.h>

/* Prints the time and the system calls that a hit takes, beside those of a registration. */
void show_costs(const struct vext_mr_cache_ops *ops, struct ibv_pd *pd, size_t length);

#endif
