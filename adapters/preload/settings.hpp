// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What `vext run` asks for, through the environment.
#pragma once

namespace vext::preload {

struct Settings {
	bool cache_remote; // VEXT_PRELOAD_CACHE_REMOTE
	bool stats;	   // VEXT_PRELOAD_STATS
};

const Settings &settings();

} // namespace vext::preload
