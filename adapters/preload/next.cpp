// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "next.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "util/objects.hpp"
#include "util/verbs.hpp"

namespace vext::preload {
namespace {

template <typename Function>
void find(Function &function, const char *name, const char *version, bool required = true)
{
	// It is not among the next if it was loaded with RTLD_LOCAL, or preloaded before us.
	void *found = dlvsym(RTLD_NEXT, name, version);
	if (!found)
		found = dlvsym(vext::verbs().library, name, version);
	if (!found && required) {
		std::fprintf(stderr, "vext: libibverbs has no %s@%s\n", name, version);
		std::abort();
	}
	function = reinterpret_cast<Function>(found);
}

Next find_all()
{
	const KeepErrno keep_errno;
	Next verbs{};
	find(verbs.alloc_pd, "ibv_alloc_pd", "IBVERBS_1.1");
	find(verbs.dealloc_pd, "ibv_dealloc_pd", "IBVERBS_1.1");
	find(verbs.unimport_pd, "ibv_unimport_pd", "IBVERBS_1.10", false);
	find(verbs.close_device, "ibv_close_device", "IBVERBS_1.1");
	find(verbs.reg_mr, "ibv_reg_mr_iova2", "IBVERBS_1.8");
	find(verbs.rereg_mr, "ibv_rereg_mr", "IBVERBS_1.1");
	find(verbs.dereg_mr, "ibv_dereg_mr", "IBVERBS_1.1");
	find(verbs.unimport_mr, "ibv_unimport_mr", "IBVERBS_1.10", false);
	find(verbs.create_cq, "ibv_create_cq", "IBVERBS_1.1");
	find(verbs.resize_cq, "ibv_resize_cq", "IBVERBS_1.1");
	find(verbs.create_qp, "ibv_create_qp", "IBVERBS_1.1");
	find(verbs.create_srq, "ibv_create_srq", "IBVERBS_1.1");
	find(verbs.reg_dmabuf_mr, "ibv_reg_dmabuf_mr", "IBVERBS_1.12", false);
	find(verbs.reg_mr_ex, "ibv_reg_mr_ex", "IBVERBS_1.15", false);
	find(verbs.reg_buf_mr, "ibv_reg_buf_mr", "IBVERBS_1.17", false);
	// The program may unload it, and load it again elsewhere.
	dlopen(path_of(reinterpret_cast<void *>(verbs.alloc_pd)),
	       RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
	dlerror(); // or the program's first call of it would report what we did not find
	return verbs;
}

// Where it can be done now, no allocator's first registration waits for the dynamic linker.
[[gnu::constructor]] void find_early()
{
	if (dlsym(RTLD_NEXT, "ibv_reg_mr_iova2"))
		next();
	dlerror();
}

} // namespace

// It has no lock that a fork could leave held.
const Next &next()
{
	static constinit std::atomic<const Next *> found{nullptr};
	const Next *known = found;
	if (known)
		return *known;
	auto made = std::make_unique<Next>(find_all());
	return found.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

} // namespace vext::preload
