// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The versions of libfabric whose source we have read. The order in which it calls a monitor is not
// a stable interface, so no later one is trusted. `vext doctor` reads this too.
#pragma once

#include <compare>
#include <string>

namespace vext::adapter {

struct LibfabricVersion {
	// From the result of fi_version().
	static LibfabricVersion unpack(unsigned packed) { return {packed >> 16, packed & 0xffff}; }
	auto operator<=>(const LibfabricVersion &) const = default;

	bool is_verified() const
	{
		const bool is_of_one = major == 1 && minor >= 13 && minor <= 22;
		return is_of_one || (major == 2 && minor <= 6);
	}
	std::string text() const { return std::to_string(major) + "." + std::to_string(minor); }

	unsigned major = 0, minor = 0;
};

} // namespace vext::adapter
