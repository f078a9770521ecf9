// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "settings.hpp"

#include <cstdlib>
#include <string_view>

#include <infiniband/verbs_ext_driver.h>

namespace vext::preload {
namespace {

bool is_on(const char *variable)
{
	const char *set = secure_getenv(variable);
	const std::string_view value = set ? set : "";
	if (!value.empty() && value != "0" && value != "1")
		ibv_ext_log(IBV_EXT_LOG_ERROR, "%s must be 0 or 1, not \"%s\": taking it as 0",
			    variable, set);
	return value == "1";
}

// Before the program can change its environment.
[[gnu::constructor]] void read_early()
{
	settings();
}

} // namespace

const Settings &settings()
{
	static const Settings read{is_on("VEXT_PRELOAD_CACHE_REMOTE"), is_on("VEXT_PRELOAD_STATS")};
	return read;
}

} // namespace vext::preload
