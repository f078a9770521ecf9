// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The functions of libibverbs that the commands call, which load it at their first use. So `vext
// run` starts beside any rdma-core that a job's LD_LIBRARY_PATH names, and with none.
#include <dlfcn.h>

#include <infiniband/verbs.h>

#include "command.hpp"

#undef ibv_query_port

namespace {

void *find(const char *name)
{
	using namespace vext::tool;
	void *found = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_GLOBAL) ? dlsym(RTLD_NEXT, name)
									 : nullptr;
	if (!found)
		throw Failure(exit_problem, std::string("cannot use libibverbs: ") + dlerror());
	return found;
}

} // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types and lists
#define FORWARD(type, name, parameters, ...)                                             \
	[[gnu::visibility("hidden")]] type name parameters                               \
	{                                                                                \
		static const auto real = reinterpret_cast<decltype(&name)>(find(#name)); \
		return real(__VA_ARGS__);                                                \
	}
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
FORWARD(ibv_device **, ibv_get_device_list, (int *count), count)
FORWARD(void, ibv_free_device_list, (ibv_device **list), list)
FORWARD(const char *, ibv_get_device_name, (ibv_device *device), device)
FORWARD(ibv_context *, ibv_open_device, (ibv_device *device), device)
FORWARD(int, ibv_close_device, (ibv_context *context), context)
FORWARD(int, ibv_query_device, (ibv_context *context, ibv_device_attr *attr), context, attr)
FORWARD(int, ibv_query_port, (ibv_context *context, uint8_t port, _compat_ibv_port_attr *attr),
	context, port, attr)
FORWARD(int, _ibv_query_gid_ex, (ibv_context *context, uint32_t port, uint32_t index,
	ibv_gid_entry *entry, uint32_t flags, size_t size), context, port, index, entry, flags, size)
FORWARD(ibv_pd *, ibv_alloc_pd, (ibv_context *context), context)
FORWARD(int, ibv_dealloc_pd, (ibv_pd *pd), pd)
FORWARD(ibv_mr *, ibv_reg_mr_iova2, (ibv_pd *pd, void *addr, size_t length, uint64_t iova,
	unsigned access), pd, addr, length, iova, access)
FORWARD(int, ibv_dereg_mr, (ibv_mr *mr), mr)
FORWARD(ibv_cq *, ibv_create_cq, (ibv_context *context, int size, void *arg,
	ibv_comp_channel *channel, int vector), context, size, arg, channel, vector)
FORWARD(int, ibv_destroy_cq, (ibv_cq *cq), cq)
FORWARD(ibv_qp *, ibv_create_qp, (ibv_pd *pd, ibv_qp_init_attr *attr), pd, attr)
FORWARD(int, ibv_modify_qp, (ibv_qp *qp, ibv_qp_attr *attr, int mask), qp, attr, mask)
FORWARD(int, ibv_destroy_qp, (ibv_qp *qp), qp)
FORWARD(int, ibv_fork_init, ())
FORWARD(const char *, ibv_node_type_str, (ibv_node_type type), type)
FORWARD(const char *, ibv_port_state_str, (ibv_port_state state), state)
FORWARD(const char *, ibv_wc_status_str, (ibv_wc_status status), status)
// clang-format on
