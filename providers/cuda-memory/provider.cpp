// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The extension's table, and which of CUDA's memory a cache may keep.
//
// SYNC_MEMOPS is left to the program, as ibv_reg_mr leaves it. identify is also asked about
// allocations that have merely taken a cached one's address, so it must change nothing.
#include <atomic>
#include <cerrno>

#include <infiniband/verbs_ext_driver.h>
#include <infiniband/vext_cuda_memory.h>

#include "allocation.hpp"
#include "dmabuf.hpp"

namespace vext::cuda {
namespace {

using Kind = Allocation::Kind;

const char *why_not_kept(Kind kind)
{
	switch (kind) {
	case Kind::managed:
		return "it is managed memory, whose pages move between the host and the GPU";
	case Kind::pool:
		return "it is pool memory, which is freed and reused in stream order";
	case Kind::mapped:
		return "it is from cuMemMap or another process, and a remap may leave its id as it is";
	default:
		return "the driver cannot describe it";
	}
}

// Each reason is news only once.
void log_refusal(Kind kind, void *addr)
{
	static constinit std::atomic<unsigned> told{0};
	if (!ibv_ext_log_enabled(IBV_EXT_LOG_INFO))
		return;
	const unsigned bit = 1U << static_cast<unsigned>(kind);
	ibv_ext_log(told.fetch_or(bit) & bit ? IBV_EXT_LOG_DEBUG : IBV_EXT_LOG_INFO,
		    "cuda-memory: %p is not cached: %s", addr, why_not_kept(kind));
}

int identify(void *, void *addr, vext_mr_extent *extent)
{
	const Libcuda *cuda = loaded_libcuda();
	if (!cuda)
		return ENOENT;
	const Allocation allocation = allocation_at(*cuda, reinterpret_cast<Address>(addr));
	if (allocation.kind == Kind::not_ours ||
	    (allocation.kind == Kind::host && extent->size < sizeof(*extent)))
		return ENOENT;
	if (allocation.kind != Kind::plain && allocation.kind != Kind::host) {
		log_refusal(allocation.kind, addr);
		return EOPNOTSUPP;
	}
	extent->addr = reinterpret_cast<void *>(allocation.start);
	extent->length = allocation.length;
	extent->id = allocation.id;
	if (allocation.kind == Kind::host)
		extent->flags = VEXT_MR_EXTENT_HOST;
	return 0;
}

int export_dmabuf(void *, void *addr, size_t length, int *fd, uint64_t *offset)
{
	const Libcuda *cuda = loaded_libcuda();
	return cuda ? export_range(*cuda, reinterpret_cast<Address>(addr), length, fd, offset)
		    : EOPNOTSUPP;
}

constexpr vext_mr_source source{
	.size = sizeof(source),
	.name = VEXT_CUDA_MEMORY_OPS,
	.identify = identify,
	.export_dmabuf = export_dmabuf,
};

constexpr vext_mr_source_ops ops{
	.header = {sizeof(ops), 1},
	.magic = VEXT_MR_SOURCE_MAGIC,
	.source = &source,
};

constexpr ibv_ext_driver driver{
	.size = sizeof(driver),
	.name = VEXT_CUDA_MEMORY_OPS,
	.context_ops = &ops.header,
	.device_ops = &ops.header,
};

} // namespace

IBV_EXT_DRIVER(driver)

} // namespace vext::cuda
