// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Makes and ends MRs, through libibverbs or the caller's callbacks. Thread safe. Either may enter
// the program's allocator, so call it under no lock.
#pragma once

#include <atomic>

#include <infiniband/vext_mr_cache.h>

#include "pds.hpp"
#include "source/source.hpp"
#include "util/fork_tracking.hpp"

namespace vext::cache {

class Registrar {
public:
	// Without callbacks, libibverbs is used.
	Registrar(const vext_mr_registrar &callbacks, bool untracked)
		: callbacks_(callbacks), untracked_(untracked && callbacks.reg)
	{
	}

	bool uses(const vext_mr_registrar &callbacks) const;

	bool takes_dmabufs() const { return !callbacks_.reg || callbacks_.reg_dmabuf; }

	// With a dma-buf, the range is where work requests are to find it.
	Result<vext_mr> reg(const Pd &pd, Range range, uint32_t access, const Dmabuf *dmabuf);
	// Takes an MR that was made by address out of libibverbs' fork tracking, if that is on. If
	// that cannot be done, the MR may not be cached.
	Refusal prepare_to_keep(vext_mr &mr);
	// Whether it is known by now that this holds for every such MR.
	bool keeps_nothing() const
	{
		return fork_tracking_.known() >
		       (callbacks_.reg ? ForkTracking::off : ForkTracking::needless);
	}

	// Whether it is known that a fork during reg() leaves the pages to the child. If not, only
	// those that the program has named may be registered.
	bool leaves_pages_to_children() const
	{
		return untracked_ || fork_tracking_.known() == ForkTracking::off;
	}

	// 0 or an errno value. What fails stays pinned.
	int dereg(const Pd &pd, const vext_mr &mr) noexcept;

	uint64_t pinned_bytes() const { return pinned_bytes_; }
	uint64_t failures() const { return failures_; }

private:
	const vext_mr_registrar callbacks_;
	const bool untracked_;
	ForkTracker fork_tracking_;
	std::atomic<uint64_t> pinned_bytes_{0}, failures_{0};
};

// Whether this thread is inside Registrar::reg.
bool is_registering();

} // namespace vext::cache
