// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "allocation.hpp"

#include <array>
#include <atomic>

#include "util/maps_file.hpp"
#include "util/thread.hpp"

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

// The program can discard or free memory that it has only had CUDA pin, and the id would stay. CUDA
// does not say which of the two it is, but its own is shared memory that no file names. Looking is
// slow, so the answer is kept with the id.
bool is_cudas_own(uint64_t id, Address address)
{
	static constinit std::array<std::atomic<uint64_t>, 4096> answers{};
	std::atomic<uint64_t> &slot = answers[id % answers.size()];
	if (const uint64_t answer = slot; answer >> 1 == id)
		return answer & 1;
	const NoCancel no_cancel;
	const auto is_own = all_mappings_in({address, address + 1}, [](const MapsLine &line) {
		return line.shared() &&
		       (line.name.starts_with("/dev/zero") || line.name.starts_with("/dev/nvidia"));
	});
	if (is_own.has_value())
		slot = id << 1 | uint64_t{*is_own};
	return is_own.value_or(false);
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
		found.kind =
			found.id && is_cudas_own(found.id, address) ? Kind::host : Kind::not_ours;
	else if (!found.context || !ipc_capable)
		found.kind = Kind::mapped;
	else if (type == MemoryType::device && found.id && address - found.start < found.length)
		found.kind = Kind::plain;
	else
		found.kind = Kind::unknown;
	return found;
}

} // namespace vext::cuda
