// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The versions of UCX whose source we have read. Its cache is not a stable interface, and no test
// at start-up could find a new way to hit, so no later one is trusted. `vext doctor` reads this
// too.
#pragma once

namespace vext::adapter {

struct UcxVersion {
	static constexpr unsigned first_minor = 12, last_minor = 22;

	bool is_verified() const
	{
		return major == 1 && minor >= first_minor && minor <= last_minor;
	}
	// Before, each transport has a cache too, and libucp's pins only after its callback.
	bool has_one_cache() const { return minor >= 16; }
	// The alignment has moved from the cache's parameters to the arguments of ucs_rcache_get.
	bool has_late_layout() const { return minor >= 17; }

	unsigned major = 0, minor = 0;
};

} // namespace vext::adapter
