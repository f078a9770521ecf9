// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <infiniband/vext_mr_cache.h>

namespace vext::cache {

// The table's calls of these names.
const vext_mr *get(vext_mr_cache *opened, void *addr, size_t length, unsigned access,
		   unsigned flags);
int put(vext_mr_cache *opened, const vext_mr *mr);
int get_many(vext_mr_cache *opened, const vext_mr_slice *slices, size_t count, unsigned flags,
	     const vext_mr **mrs);
int put_many(vext_mr_cache *opened, const vext_mr *const *mrs, size_t count);

} // namespace vext::cache
