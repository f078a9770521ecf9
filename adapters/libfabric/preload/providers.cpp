// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers.hpp"

#include <algorithm>
#include <array>

#include "util/text.hpp"

namespace vext::fabric {
namespace {

// Those that are layered on others open them with fi_fabric, so we see those too.
constexpr auto without_cache = std::to_array<std::string_view>(
	{"lnx", "net", "off_coll", "ofi_mrail", "ofi_rstream", "ofi_rxd", "ofi_rxm", "shm", "sm2",
	 "sockets", "tcp", "udp", "usnic"});

} // namespace

ProviderCache cache_of(std::string_view name, adapter::LibfabricVersion version)
{
	const auto is_named = [&](std::string_view known) { return same_word(name, known); };
	if (is_named("verbs") || is_named("efa") || is_named("cxi"))
		return ProviderCache::verified;
	// It caches on top of other providers' caches.
	if (is_named("lnx") && version < adapter::LibfabricVersion{2, 2})
		return ProviderCache::unknown;
	if (std::ranges::any_of(without_cache, is_named))
		return ProviderCache::none;
	return is_named("opx") || is_named("psm3") ? ProviderCache::own_switch
						   : ProviderCache::unknown;
}

} // namespace vext::fabric
