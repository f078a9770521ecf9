// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dmabuf.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include <infiniband/verbs_ext_driver.h>

#include "allocation.hpp"
#include "util/thread.hpp"

namespace vext::cuda {
namespace {

using Kind = Allocation::Kind;

bool gpu_exports(const Libcuda &cuda, int ordinal)
{
	int device = 0, supported = 0;
	return cuda.get_handle_for_range && cuda.device_get(&device, ordinal) == Status::success &&
	       cuda.device_get_attribute(&supported, device_attribute_dmabuf_supported, device) ==
		       Status::success &&
	       supported;
}

// The driver documents the export of one allocation, or of chunks that are mapped side by side.
bool is_exportable(const Allocation &allocation, Address address, size_t length)
{
	if (allocation.kind == Kind::plain)
		return length <= allocation.start + allocation.length - address;
	return allocation.kind == Kind::mapped;
}

} // namespace

int export_range(const Libcuda &cuda, Address address, size_t length, int *fd, uint64_t *offset)
{
	// The driver takes only whole pages of the host's size.
	const auto page = static_cast<Address>(sysconf(_SC_PAGESIZE));
	if (!length || address > UINTPTR_MAX - page || length > UINTPTR_MAX - page - address)
		return EINVAL;
	const Address start = address & ~(page - 1);
	const Address end = (address + length + page - 1) & ~(page - 1);

	const NoCancel no_cancel;
	const Allocation allocation = allocation_at(cuda, address);
	if (!is_exportable(allocation, address, length) || !gpu_exports(cuda, allocation.ordinal))
		return EOPNOTSUPP;

	// The thread may have no context, or another GPU's. The allocation's own stays alive,
	// because the program is registering its memory.
	const InContext in_context(cuda, allocation.context);
	int exported = -1;
	const Status status =
		cuda.get_handle_for_range(&exported, start, end - start, handle_type_dmabuf, 0);
	if (status != Status::success || exported < 0) {
		ibv_ext_log(IBV_EXT_LOG_DEBUG,
			    "cuda-memory: no dma-buf for %zu bytes at %#zx: CUDA error %u", length,
			    size_t{address}, static_cast<unsigned>(status));
		return status == Status::out_of_memory ? ENOMEM : EIO;
	}
	// A program that inherited it would keep the GPU's memory allocated.
	fcntl(exported, F_SETFD, FD_CLOEXEC);
	*fd = exported; // the cache closes it
	*offset = address - start;
	return 0;
}

} // namespace vext::cuda
