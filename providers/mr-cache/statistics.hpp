// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The counts that the slow paths keep, their names, and how they are logged.
#pragma once

#include <infiniband/vext_mr_cache.h>

#include "util/range.hpp"

namespace vext::cache {

const char *bypass_name(vext_mr_bypass_reason reason);
const char *invalidation_name(vext_mr_invalidation_reason reason);

vext_mr_bypass_reason bypass_reason(vext_mmu_refusal refusal);
vext_mr_invalidation_reason invalidation_reason(uint32_t event_kind);

// True if it is the first for this reason.
inline bool count_bypass(vext_mr_cache_stats &stats, vext_mr_bypass_reason reason)
{
	stats.bypasses++;
	return stats.bypasses_by_reason[reason]++ == 0;
}

inline void count_invalidation(vext_mr_cache_stats &stats, vext_mr_invalidation_reason reason)
{
	stats.invalidations++;
	stats.invalidations_by_reason[reason]++;
}

void log_bypass(const char *cache, Range range, vext_mr_bypass_reason reason, bool first);
void log_unpublished(const char *cache, int error);
void log_summary(const char *cache, const vext_mr_cache_stats &stats);

} // namespace vext::cache
