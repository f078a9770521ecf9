// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The part of CUDA's driver interface that we use, in the libcuda that the program has loaded. It
// is declared here so that the build needs no CUDA. None of these calls starts CUDA or makes a
// context: before the program's cuInit they fail.
#pragma once

#include <cstddef>
#include <cstdint>

namespace vext::cuda {

using Address = uintptr_t;	 // CUdeviceptr
using Context = struct Opaque *; // CUcontext

// CUresult
enum class Status : unsigned {
	success = 0,
	invalid_value = 1,
	out_of_memory = 2,
	not_initialized = 3,
	deinitialized = 4,
	stub_library = 34,
	no_device = 100,
	invalid_context = 201
};

// CUpointer_attribute
enum class Attribute : unsigned {
	context = 1,
	memory_type = 2,
	buffer_id = 7,
	is_managed = 8,
	device_ordinal = 9,
	is_legacy_ipc_capable = 10,
	range_start = 11,
	range_size = 12,
	pool = 17
};

// CUmemorytype
enum class MemoryType : unsigned {
	none = 0,
	host = 1,
	device = 2
};

constexpr unsigned device_attribute_dmabuf_supported = 124;
constexpr unsigned handle_type_dmabuf = 1;

struct Libcuda {
	Status (*pointer_get_attributes)(unsigned count, Attribute *which, void **values, Address);
	Status (*device_get)(int *device, int ordinal);
	Status (*device_get_attribute)(int *value, unsigned which, int device);
	Status (*push_context)(Context);
	Status (*pop_context)(Context *);
	// Null before CUDA 11.7.
	Status (*get_handle_for_range)(void *handle, Address, size_t length, unsigned type,
				       unsigned long long flags);
};

// Makes a context current for a scope. With null, or if that fails, the thread keeps what it has.
class InContext {
public:
	InContext(const Libcuda &cuda, Context context)
		: cuda_(cuda), pushed_(context && cuda.push_context(context) == Status::success)
	{
	}
	InContext(const InContext &) = delete;
	~InContext()
	{
		Context popped = nullptr;
		if (pushed_)
			cuda_.pop_context(&popped);
	}

private:
	const Libcuda &cuda_;
	const bool pushed_;
};

// Null while the program has not loaded one. It never loads one itself.
const Libcuda *loaded_libcuda();

} // namespace vext::cuda
