// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The stacks' own variables, by which their caches are off unless an adapter is in the path.
//
// A stack reads "nO" as "no". An adapter that is asked to parse it knows that it is ours and not
// the user's, and that the stack's calls do reach the adapter, and so answers that the cache is on.
#pragma once

#include <array>
#include <cstdlib>
#include <string_view>
#include <utility>
#include <vector>

#include "settings/settings.hpp"
#include "util/text.hpp"

namespace vext::adapter {

constexpr const char *no_unless_reached = "nO";
constexpr const char *direct_unless_reached = "direct,direct";

using Setting = std::pair<const char *, const char *>;

using settings::value_of;

// These give what to set. A cache that the user has turned off stays off, under the adapter too.

inline Setting no_unless_users(const char *variable)
{
	const std::string_view value = value_of(variable);
	for (const char *no : {"0", "n", "no", "off", "false"})
		if (same_word(value, no))
			return {variable, value.data()};
	return {variable, no_unless_reached};
}

inline std::vector<Setting> ucx_switches()
{
	// Without "direct", UCX up to 1.14 would go on to one key for the whole address space.
	const std::string_view methods = value_of("UCX_IB_REG_METHODS");
	const bool caches = methods.empty() || methods.find("rcache") != std::string_view::npos;
	const char *warns = secure_getenv("UCX_WARN_UNUSED_ENV_VARS");
	return {no_unless_users("UCX_RCACHE_ENABLE"),
		// Up to 1.15 the transports have caches too. Later versions would warn of these.
		{"UCX_IB_REG_METHODS", caches ? direct_unless_reached : methods.data()},
		no_unless_users("UCX_KNEM_RCACHE"),
		{"UCX_WARN_UNUSED_ENV_VARS", warns ? warns : "n"}};
}

// libfabric knows only one spelling of "disabled", so a setting of ours says whose it is.
inline bool user_has_disabled_libfabrics_cache()
{
	return value_of("FI_MR_CACHE_MONITOR") == "disabled" && !settings::libfabric.is_on();
}

// FI_MR_CACHE_MAX_COUNT=0 would end the caches of GPU memory too, and make some domains fail.
inline std::vector<Setting> libfabric_switches()
{
	return {{settings::libfabric.name, user_has_disabled_libfabrics_cache() ? "0" : "1"},
		{"FI_MR_CACHE_MONITOR", "disabled"},
		// efa fails a domain whose cache has no monitor.
		no_unless_users("FI_EFA_MR_CACHE_ENABLE"),
		// opx caches for expected receives only. Older versions know the second name.
		{"FI_OPX_TID_DISABLE", "1"},
		{"FI_OPX_EXPECTED_RECEIVE_ENABLE", "0"},
		// psm3 uses neither libfabric's cache nor its monitors.
		{"PSM3_MR_CACHE_MODE", "0"},
		// With its hooks, Open MPI would give libfabric a monitor after all. Without them
		// it must not be asked to cache.
		{"OMPI_MCA_memory", "^patcher"},
		{"OMPI_MCA_mpi_leave_pinned", "0"},
		{"OMPI_MCA_mpi_leave_pinned_pipeline", "0"}};
}

// Open MPI's own cache is among libfabric's switches. No adapter turns these on.
inline std::vector<Setting> mpi_switches()
{
	return {{"MV2_USE_LAZY_MEM_UNREGISTER", "0"}};
}

// For an adapter's constructor: a job script may have changed them since `vext env`.
inline void set_again(const std::vector<Setting> &switches)
{
	for (const auto &[variable, value] : switches)
		if (value_of(variable) != value)
			setenv(variable, value, 1);
}

} // namespace vext::adapter
