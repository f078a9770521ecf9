// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the driver says about an address.
#pragma once

#include "libcuda.hpp"

namespace vext::cuda {

struct Allocation {
	enum class Kind {
		not_ours, // the program's own memory, pinned or not, or no memory at all
		plain,	  // from cuMemAlloc, which is what cudaMalloc calls
		host,	  // from cuMemHostAlloc
		managed,
		pool,
		mapped, // by cuMemMap, or from another process
		unknown // the driver failed, or its answer makes no sense
	};

	Kind kind = Kind::not_ours;
	Address start = 0;
	size_t length = 0;
	unsigned long long id = 0;
	Context context = nullptr; // mapped memory may have none
	int ordinal = 0;	   // of its GPU
};

// It changes nothing, and needs no current context.
Allocation allocation_at(const Libcuda &cuda, Address address);

} // namespace vext::cuda
