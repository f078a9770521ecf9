// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <infiniband/vext_mr_cache.h>

namespace vext::cache {

// The table's get and put.
const vext_mr *get(vext_mr_cache *front, void *addr, size_t length, unsigned access,
		   unsigned flags);
int put(vext_mr_cache *front, const vext_mr *mr);

// Where they go when the lock is needed, or an argument is bad.
enum class Settled {
	not_asked,
	yes,
	no
};
const vext_mr *slow_get(vext_mr_cache *front, void *addr, size_t length, unsigned access,
			unsigned flags, Settled settled);
int slow_put(vext_mr_cache *front, const vext_mr *mr);

} // namespace vext::cache
