// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The program's own libibverbs. We link none, as that could shadow one that it loads later.
#pragma once

#include <infiniband/verbs.h>

#include "util/range.hpp"

namespace vext {

// A function is null where this libibverbs is too old for it.
struct Verbs {
	void *library; // for dlsym

	ibv_mr *(*reg_mr_iova2)(ibv_pd *, void *addr, size_t, uint64_t iova, unsigned access);
	ibv_mr *(*reg_dmabuf_mr)(ibv_pd *, uint64_t offset, size_t, uint64_t iova, int fd,
				 int access);
	int (*dereg_mr)(ibv_mr *);
	int (*query_device)(ibv_context *, ibv_device_attr *);
	int (*is_fork_initialized)();
	int (*dontfork_range)(void *, size_t);
	int (*dofork_range)(void *, size_t);
};

// For one who has been given a device or a PD. A program that has libibverbs linked statically
// gets the system's too. Throws std::system_error if there is none. Until it has found
// one, it takes the dynamic linker's locks.
const Verbs &verbs();

} // namespace vext
