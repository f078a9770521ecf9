// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Makes and ends registrations, through libibverbs or the caller's callbacks, and keeps those that
// would not end. Thread safe. Call it under no lock.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include <infiniband/vext_mr_cache.h>

#include "util/range.hpp"

namespace vext::cache {

class Registrar {
public:
	// Without callbacks, libibverbs is used.
	Registrar(ibv_pd *pd, const vext_mr_registrar &callbacks);

	ibv_pd *pd() const { return pd_; }
	bool uses(const vext_mr_registrar &callbacks) const;

	Result<vext_mr> reg(Range range, uint32_t access);

	// What fails stays pinned, and is tried again by retry().
	int dereg(const vext_mr &mr) noexcept;

	// For a caller with nobody to tell: a failure is kept for take_error().
	void dereg_unattended(const vext_mr &mr) noexcept;
	void retry() noexcept;
	int take_error() { return unreported_.exchange(0); }

	uint64_t pinned_bytes() const { return pinned_bytes_; }
	uint64_t failures() const { return failures_; }

private:
	ibv_pd *const pd_;
	const vext_mr_registrar callbacks_;
	std::atomic<uint64_t> pinned_bytes_{0}, failures_{0};
	std::atomic<int> unreported_{0};

	std::mutex stuck_lock_; // never held across a callback
	std::vector<vext_mr> stuck_;
};

// Whether a registration that failed so may succeed once others have ended.
bool is_shortage(Error error);

// Whether this thread is inside Registrar::reg.
bool is_registering();

} // namespace vext::cache
