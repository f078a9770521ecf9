/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A memory monitor for libfabric: its registration cache stays, and the kernel keeps it true.
 *
 * A result is 0 or a positive errno value. Every call is thread safe.
 */
#ifndef INFINIBAND_VEXT_LIBFABRIC_H
#define INFINIBAND_VEXT_LIBFABRIC_H

#include <infiniband/verbs_ext.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Makes this libfabric's monitor for the rest of the process. Call it before the first fi_domain();
 * calling it again does nothing. It initialises libfabric, so set any FI_ variables first. It wins
 * over FI_MR_CACHE_MONITOR, unless that is "disabled".
 *
 * A failure changes nothing, and leaves a sentence for ibv_ext_last_error(). EBUSY: a domain
 * already uses another monitor, or another has been imported. EINVAL: a variable has a bad value.
 * EOPNOTSUPP: we have not verified this version, or a provider that caches is a plugin.
 */
int vext_libfabric_import(void);

/* Since the first of the domains that are open now was opened. All zero while there is none. */
struct vext_libfabric_stats {
	uint64_t hits;		/* entries that libfabric asked about and could use */
	uint64_t accepted;	/* registrations that it was allowed to keep */
	uint64_t deferred;	/* those that it was not, as no watch was older than the pin */
	uint64_t refused;	/* those that it was not, as the range cannot be watched */
	uint64_t invalidations; /* watches that fired */
	uint64_t evictions;	/* watches that were ended to stay within max_watches */
	uint64_t watches, max_watches;
};

/* size is sizeof(*stats). What lies past the members that the library knows must be zero. */
int vext_libfabric_query(struct vext_libfabric_stats *stats, size_t size);

#ifdef __cplusplus
}
#endif

#endif /* INFINIBAND_VEXT_LIBFABRIC_H */
