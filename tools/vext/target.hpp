// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the self-tests of vext doctor and vext selftest run on.
#pragma once

#include <memory>
#include <string>

#include "pins/error.hpp"
#include "pins/pinner.hpp"
#include "tables.hpp"

namespace vext::tool {

struct Target {
	ibv_device *device = nullptr; // null for io_uring
	uint8_t port = 0;	      // 0 for the first that is active

	const char *name() const { return device ? ibv_get_device_name(device) : "io_uring"; }
	// Throws PinError.
	std::unique_ptr<Pinner> open() const;
};

// Registers a page and reads it through the pin. Throws PinError if that does not work.
void try_pinner(Pinner &pinner);

struct CloseCache {
	void operator()(vext_mr_cache *cache) const { cache_ops().close(cache); }
};
using Cache = std::unique_ptr<vext_mr_cache, CloseCache>;

// A cache that registers as the pinner does. With no pinner it can only be asked for its limits.
// Null if it cannot be opened, which ibv_ext_last_error() explains.
Cache open_cache(Pinner *pinner);
vext_mr_cache_stats stats_of(const Cache &cache);

// The target's pinner with a cache on it. It throws if either cannot be opened.
struct OpenTarget {
	explicit OpenTarget(const Target &target);

	const vext_mr_cache_ops &ops = cache_ops();
	const std::unique_ptr<Pinner> pinner;
	const Cache cache;
};

} // namespace vext::tool
