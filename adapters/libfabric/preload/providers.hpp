// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What we know of the caches of libfabric's providers. docs/internals/adapters.md says why.
#pragma once

#include <string_view>

#include "adapters/common/libfabric_versions.hpp"

namespace vext::fabric {

enum class ProviderCache {
	none,
	// It is libfabric's common cache, used in a way that our monitor keeps true.
	verified,
	// It is turned off by a variable of the provider's own.
	own_switch,
	// We can turn off libfabric's common cache, and know of no other.
	unknown
};

// name is one layer, such as "verbs" or "ofi_rxm".
ProviderCache cache_of(std::string_view name, adapter::LibfabricVersion version);

} // namespace vext::fabric
