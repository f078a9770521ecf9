// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "allocation.hpp"

#include <array>

namespace vext::cuda {
namespace {

using Kind = Allocation::Kind;

// Whether a failure says that CUDA is not running, or has never heard of the address.
bool denies_the_address(Status status)
{
	switch (status) {
	case Status::invalid_value:
	case Status::not_initialized:
	case Status::deinitialized:
	case Status::stub_library:
	case Status::no_device:
	case Status::invalid_context:
		return true;
	default:
		return false;
	}
}

// The program can change memory that it has only had CUDA pin, and the id would stay. This call is
// documented to fail for such memory.
bool is_cudas_own(const Libcuda &cuda, const Allocation &pinned, Address address)
{
	const InContext in_context(cuda, pinned.context);
	unsigned flags = 0;
	return cuda.host_get_flags(&flags, reinterpret_cast<void *>(address)) == Status::success;
}

} // namespace

Allocation allocation_at(const Libcuda &cuda, Address address)
{
	Allocation found;
	MemoryType type = MemoryType::none;
	unsigned managed = 0, ipc_capable = 0;
	void *pool = nullptr;

	std::array which{
		Attribute::memory_type, Attribute::is_managed,	Attribute::is_legacy_ipc_capable,
		Attribute::pool,	Attribute::range_start, Attribute::range_size,
		Attribute::buffer_id,	Attribute::context,	Attribute::device_ordinal};
	std::array<void *, which.size()> values{&type,	   &managed,	   &ipc_capable,
						&pool,	   &found.start,   &found.length,
						&found.id, &found.context, &found.ordinal};
	const Status status =
		cuda.pointer_get_attributes(which.size(), which.data(), values.data(), address);
	if (status != Status::success)
		return {denies_the_address(status) ? Kind::not_ours : Kind::unknown};

	// No attribute says "from cuMemAlloc". But only such memory belongs to a context and also
	// suits cuIpcGetMemHandle, so a kind that CUDA adds later is not taken for it.
	if (managed)
		found.kind = Kind::managed;
	else if (pool)
		found.kind = Kind::pool;
	else if (type == MemoryType::none)
		found.kind = Kind::not_ours;
	else if (type == MemoryType::host && found.context)
		found.kind = found.id && is_cudas_own(cuda, found, address) ? Kind::host
									    : Kind::not_ours;
	else if (!found.context || !ipc_capable)
		found.kind = Kind::mapped;
	else if (type == MemoryType::device && found.id && address - found.start < found.length)
		found.kind = Kind::plain;
	else
		found.kind = Kind::unknown;
	return found;
}

} // namespace vext::cuda
