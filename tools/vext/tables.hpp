// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The tables of our two extensions.
#pragma once

#include <string>

#include <infiniband/vext_mr_cache.h>

#include "command.hpp"

namespace vext::tool {

// Throws Failure if the plugin is missing. The message has no path, as reports quote it.
template <typename Ops> const Ops &table_of(const char *extension)
{
	const void *table = ibv_get_ext_op(nullptr, extension);
	if (!table)
		throw Failure(exit_problem, std::string("the plugin ") + extension + " is missing");
	return *static_cast<const Ops *>(table);
}

inline const vext_mmu_notify_ops &notify_ops()
{
	return table_of<vext_mmu_notify_ops>(VEXT_MMU_NOTIFY_OPS);
}

inline const vext_mr_cache_ops &cache_ops()
{
	return table_of<vext_mr_cache_ops>(VEXT_MR_CACHE_OPS);
}

// The name of a value that may be garbage, as another process can give us any.
template <typename Enum> std::string name_of(const char *(*namer)(Enum), uint32_t value)
{
	const char *name = namer(static_cast<Enum>(value));
	return name ? name : "unknown-" + std::to_string(value);
}

} // namespace vext::tool
