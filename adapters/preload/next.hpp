// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The verbs that the program would have called without us.
#pragma once

#include <infiniband/verbs.h>

namespace vext::preload {

struct Next {
	decltype(&ibv_alloc_pd) alloc_pd;
	decltype(&ibv_dealloc_pd) dealloc_pd;
	decltype(&ibv_unimport_pd) unimport_pd;
	decltype(&ibv_close_device) close_device;
	decltype(&ibv_reg_mr_iova2) reg_mr;
	decltype(&ibv_rereg_mr) rereg_mr;
	decltype(&ibv_dereg_mr) dereg_mr;
	decltype(&ibv_unimport_mr) unimport_mr;
	decltype(&ibv_create_cq) create_cq;
	decltype(&ibv_resize_cq) resize_cq;
	decltype(&ibv_create_qp) create_qp;
	decltype(&ibv_create_srq) create_srq;

	// Null where libibverbs is older. Its headers may be too, hence the types.
	ibv_mr *(*reg_dmabuf_mr)(ibv_pd *, uint64_t offset, size_t, uint64_t iova, int fd,
				 int access);
	ibv_mr *(*reg_mr_ex)(ibv_pd *, void *attr);
	ibv_mr *(*reg_buf_mr)(ibv_pd *, void *buf, void *addr, size_t, int access);
};

// Keeps errno.
const Next &next();

} // namespace vext::preload
