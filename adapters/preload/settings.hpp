// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What `vext run` asks of this adapter alone.
#pragma once

#include "adapters/common/run.hpp"

namespace vext::preload {

inline bool caches_remote()
{
	static const bool on = adapter::is_on("VEXT_PRELOAD_CACHE_REMOTE");
	return on;
}

inline bool wants_statistics()
{
	return adapter::options().stats || !adapter::options().stats_file.empty();
}

} // namespace vext::preload
