// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The monitors that there are. A new one is a file or a folder here, and a row of this table.
#pragma once

#include <array>

#include "monitor.hpp"

namespace vext::mmu {

// Each leaves its reason for ibv_ext_last_error() when it fails.
Result<std::unique_ptr<Monitor>> start_ummunotify_monitor();
Result<std::unique_ptr<Monitor>> start_userfaultfd_monitor();
Result<std::unique_ptr<Monitor>> start_null_monitor();
Result<std::unique_ptr<Monitor>> start_pagemap_monitor();

struct MonitorType {
	vext_monitor kind;
	const char *name;
	Result<std::unique_ptr<Monitor>> (*start)();
	const char *why_chosen; // for the log, when it is the first that works
};

// The best comes first.
constexpr std::array<MonitorType, 4> monitor_types{{
	{VEXT_MONITOR_UMMUNOTIFY, "ummunotify", start_ummunotify_monitor, "it is the best"},
	{VEXT_MONITOR_USERFAULTFD, "userfaultfd", start_userfaultfd_monitor,
	 "ummunotify is unavailable"},
	{VEXT_MONITOR_NONE, "none", start_null_monitor,
	 "ummunotify and userfaultfd are unavailable (see vext doctor), so without CAP_SYS_ADMIN nothing is cached"},
	// The cache reads frame numbers by itself. To a channel this is "none".
	{VEXT_MONITOR_PAGEMAP, "pagemap", start_pagemap_monitor, ""},
}};

// Null for a value that is no monitor's.
inline const MonitorType *find_monitor_type(const vext_monitor &kind)
{
	for (const MonitorType &type : monitor_types)
		if (raw_value(type.kind) == raw_value(kind))
			return &type;
	return nullptr;
}

} // namespace vext::mmu
