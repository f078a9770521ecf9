// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include "util/objects.hpp"

namespace vext::fabric {

// Such a provider has its own copy of the cache and of the monitors, which an import does not
// reach. Ask after libfabric has initialised.
inline bool is_plugin(std::string_view provider)
{
	for (const std::string &path : objects_named("lib" + std::string(provider)))
		if (path.ends_with("-fi.so"))
			return true;
	return false;
}

} // namespace vext::fabric
