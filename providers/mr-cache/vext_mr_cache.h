/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * vext-mr-cache: a cache of memory registrations that the kernel keeps true.
 *
 * A get that starts after a mapping change has taken effect returns a registration of the pages
 * that are mapped now. When the cache cannot be sure, it registers afresh and counts a bypass.
 *
 * A pointer result is NULL with errno set on failure; an int result is 0 or a positive errno value.
 * Each failure leaves a sentence for ibv_ext_last_error().
 * Every call is thread safe, but none may overlap the successful last close of its cache. A signal
 * handler may exit or fork inside any of them. A call from such a handler may give EDEADLK, or for
 * close EBUSY, and has then done nothing.
 *
 * In the child of a fork an inherited cache is dead: put, put_many, close and the remove calls
 * succeed and do nothing, is_current is false, and the rest give ESTALE. The child can open its
 * own.
 */
#ifndef INFINIBAND_VEXT_MR_CACHE_H
#define INFINIBAND_VEXT_MR_CACHE_H

#include <stdbool.h>

#include <infiniband/verbs_ext.h>
#include <infiniband/vext_mmu_notify.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VEXT_MR_CACHE_OPS "vext-mr-cache"

/* The size of the longest cache name, with its terminator. */
#define VEXT_MR_CACHE_NAME_MAX 256

/* The most PDs that a cache has at one time. */
#define VEXT_MR_CACHE_MAX_PDS 1024

/* The most sources that a cache has at one time, and the size of the longest name. */
#define VEXT_MR_CACHE_MAX_SOURCES 8
#define VEXT_MR_SOURCE_NAME_MAX 64

struct vext_mr_cache;
struct vext_mr_pool;

/* A handle. Read-only to the caller, and valid from get until its put or revoke. */
struct vext_mr {
	uint32_t size, lkey, rkey;
	uint32_t access; /* the rights that it was registered with */
	void *addr;	 /* what it covers */
	size_t length;
	struct ibv_mr *mr; /* the real registration */
	void *context;	   /* the registrar's own */
};

/* One request of a batch. Slices form arrays, so this struct never grows. */
struct vext_mr_slice {
	void *addr;
	size_t length;
	uint32_t pd;	   /* an index from add_pd; the PD given to open is 0 */
	uint32_t access;   /* enum ibv_access_flags */
	uint64_t reserved; /* must be 0 */
};

struct vext_mr_request {
	uint32_t size, access;
	void *addr;
	size_t length;
};

/* The arguments of ibv_reg_dmabuf_mr. fd is borrowed for the call. */
struct vext_mr_dmabuf_request {
	uint32_t size, access;
	uint64_t offset;
	size_t length;
	uint64_t iova;
	int fd;
};

/*
 * Replaces ibv_reg_mr and ibv_dereg_mr. The callbacks run on any thread, concurrently, under no
 * lock of the cache's, with signals blocked, and never after the last close. They may not call the
 * cache.
 */
struct vext_mr_registrar {
	uint32_t size;
	/*
	 * NULL with errno set on failure. ENOMEM, ENOSPC, EAGAIN, EDQUOT, EIO, EPROTO, and EFAULT
	 * for resident memory that any device may pin, make the cache evict.
	 */
	struct ibv_mr *(*reg)(void *arg, struct ibv_pd *pd, const struct vext_mr_request *request,
			      void **context);
	int (*dereg)(void *arg, struct ibv_mr *mr, void *context);
	void *arg;
	/* Replaces ibv_reg_dmabuf_mr. If it is NULL, device memory is registered by address. */
	struct ibv_mr *(*reg_dmabuf)(void *arg, struct ibv_pd *pd,
				     const struct vext_mr_dmabuf_request *request, void **context);
};

/* One allocation of device memory. The cache sets size; a source fills in the rest. */
struct vext_mr_extent {
	uint32_t size;
	void *addr;
	size_t length;
	uint64_t id; /* never reused, and another as soon as other memory is at these addresses */
	uint64_t flags; /* enum vext_mr_extent_flags; set it only if size has room for it */
};

enum vext_mr_extent_flags {
	/* It is the host's memory. Its id is used only where no monitor can watch it. */
	VEXT_MR_EXTENT_HOST = 1 << 0
};

/* Makes one kind of device memory cacheable. The callbacks follow the registrar's rules. */
struct vext_mr_source {
	uint32_t size;
	const char *name;
	void *arg;
	/*
	 * Describes the allocation that holds addr. ENOENT: not mine, or freed. EOPNOTSUPP: mine,
	 * but do not keep it. Any other error, or an extent that does not hold addr, counts as that
	 * too.
	 */
	int (*identify)(void *arg, void *addr, struct vext_mr_extent *extent);
	/*
	 * Gives a dma-buf that holds these bytes, and the offset of addr in it. They need not be
	 * whole pages. The cache closes fd. If this is NULL or fails, the memory is registered by
	 * address.
	 */
	int (*export_dmabuf)(void *arg, void *addr, size_t length, int *fd, uint64_t *offset);
};

#define VEXT_MR_SOURCE_MAGIC UINT64_C(0x656372756f737876)

/* The table of an extension that is a source. VEXT_MR_CACHE_SOURCES names such extensions. */
struct vext_mr_source_ops {
	struct ibv_ext_ops_header header;
	uint64_t magic; /* VEXT_MR_SOURCE_MAGIC */
	/* For add_source. It lasts as long as the process. */
	const struct vext_mr_source *source;
};

enum vext_mr_cache_flags {
	/*
	 * A promise about the whole process: every unmap of cached memory returns before its
	 * address is used again, and none is made by shmat. It saves each hit a system call under
	 * userfaultfd.
	 */
	VEXT_MR_CACHE_ORDERED_UNMAPS = 1 << 0,
	/*
	 * Release idle entries before a fork, which would copy their pages. A cache with no
	 * registrar always does. With one, set it unless the program may fork while it holds a lock
	 * that dereg takes.
	 */
	VEXT_MR_CACHE_FLUSH_ON_FORK = 1 << 1,
	/* The registrar makes its MRs on the PD's device, so that device's limits apply. */
	VEXT_MR_CACHE_ON_DEVICE = 1 << 2,
	/*
	 * Keep entries with remote rights after their last put. A peer that has such a key can go
	 * on using it, whatever the memory has come to hold.
	 */
	VEXT_MR_CACHE_KEEP_KEYS = 1 << 3,
	/*
	 * libibverbs' fork tracking does not count the registrar's idle MRs. Without this, a cache
	 * with a registrar keeps nothing once ibv_fork_init() has turned that on.
	 */
	VEXT_MR_CACHE_UNTRACKED = 1 << 4
};

/* Past size, zero means the default. */
struct vext_mr_cache_attr {
	uint32_t size;
	uint32_t flags;	  /* enum vext_mr_cache_flags */
	const char *name; /* attach to this PD's cache of that name, or create it; NULL: private */
	uint64_t max_bytes, max_regions;	   /* win over the environment */
	const struct vext_mr_registrar *registrar; /* copied; with one, pd may be NULL */
	uint64_t max_idle_ms; /* release what has been idle for so long; UINT64_MAX: never */
	uint64_t max_device_idle_bytes; /* of device memory and dma-bufs, which max_bytes leaves out
					 */
};

enum vext_mr_get_flags {
	VEXT_MR_COVER = 1 << 0,	 /* a remote key may cover other bytes too, and outlives put */
	VEXT_MR_LOOKUP = 1 << 1, /* never register: ENOENT instead */
	/* An MR that nobody else holds, and that no other get returns until this one's put. */
	VEXT_MR_EXCLUSIVE = 1 << 2,
	/*
	 * Exactly the rights asked for. A miss registers only the bytes asked for, unless other
	 * bytes of the same pages are cached.
	 */
	VEXT_MR_TIGHT = 1 << 3
};

/* Why a get was served by a registration that is not kept. */
enum vext_mr_bypass_reason {
	VEXT_MR_BYPASS_NO_MONITOR,
	VEXT_MR_BYPASS_UNMAPPED,    /* no CPU mapping, yet the registration succeeded */
	VEXT_MR_BYPASS_MEMORY_KIND, /* hugetlb; without the module, shared memory and files */
	VEXT_MR_BYPASS_DEVICE_MEMORY,
	VEXT_MR_BYPASS_FOREIGN,	  /* another userfaultfd owns the mapping */
	VEXT_MR_BYPASS_RESOURCES, /* the monitor is out of watches, mappings or memory */
	VEXT_MR_BYPASS_UNSTABLE,  /* mappings changed, or invalidate was called, during the get */
	VEXT_MR_BYPASS_FORK_TRACKING, /* ibv_fork_init() tracking is active, and cannot be undone */
	VEXT_MR_BYPASS_ACCESS,	      /* zero-based, on-demand or unknown access bits */
	VEXT_MR_BYPASS_LIMIT,	      /* no room within max_bytes or max_regions */
	VEXT_MR_BYPASS_ADMISSION,     /* watching has lately cost more than it saved */
	VEXT_MR_BYPASS_GPU_HMM	      /* the process uses a GPU that userfaultfd would hinder */
};

enum vext_mr_invalidation_reason {
	VEXT_MR_INVALIDATED_CHANGED, /* the monitor does not say how */
	VEXT_MR_INVALIDATED_UNMAPPED,
	VEXT_MR_INVALIDATED_MOVED,
	VEXT_MR_INVALIDATED_DISCARDED,
	VEXT_MR_INVALIDATED_BY_CALL, /* invalidate */
	VEXT_MR_INVALIDATED_REVOKED
};

/* Slots in each array of reasons. Those past the last reason are zero. */
#define VEXT_MR_MAX_REASONS 16

/* Every successful get counts as exactly one of a hit, a miss and a bypass. */
struct vext_mr_cache_stats {
	uint64_t hits, misses, bypasses, invalidations;
	uint64_t evictions;		 /* by a limit, a lack of resources or flush */
	uint64_t regions;		 /* entries that a get could hit */
	uint64_t pinned_bytes;		 /* of every registration that exists now, in whole pages */
	uint64_t idle_bytes;		 /* the part that is cached and that nobody holds */
	uint64_t dead_bytes;		 /* the part that was cached and can no longer be hit */
	uint64_t max_bytes, max_regions; /* the limits in force */
	uint64_t dereg_failures;
	uint32_t monitor; /* enum vext_monitor */
	uint32_t flags;	  /* enum vext_mr_cache_flags */
	uint64_t bypasses_by_reason[VEXT_MR_MAX_REASONS];
	uint64_t invalidations_by_reason[VEXT_MR_MAX_REASONS];
	uint64_t pds; /* the one given to open included */
	uint64_t pools;
	uint64_t pool_bytes;   /* the part of pinned_bytes that the pools' registrations have */
	uint64_t device_bytes; /* the part of pinned_bytes that is cached device memory or dma-bufs
				*/
	uint64_t device_idle_bytes; /* the part of that which nobody holds */
	uint64_t max_device_idle_bytes;
	uint64_t merges; /* entries that a wider one has taken the place of */
	/* Evicted for a limit before any hit. If this keeps rising, the cache is too small. */
	uint64_t wasted_evictions;
	uint64_t memlock_limit; /* RLIMIT_MEMLOCK if max_bytes comes from that, or else 0 */
};

struct vext_mr_cache_ops {
	struct ibv_ext_ops_header header;

	/* attr may be NULL. EEXIST: the named cache has other flags or another registrar. */
	struct vext_mr_cache *(*open)(struct ibv_pd *pd, const struct vext_mr_cache_attr *attr);

	/*
	 * Once per open. The last close gives EBUSY, and changes nothing, while handles are held.
	 * Otherwise the cache is gone, with its pools; any other error is that of a failed
	 * deregistration, and EIO stands in for one that failed with EBUSY.
	 */
	int (*close)(struct vext_mr_cache *cache);

	/* access: enum ibv_access_flags. flags: enum vext_mr_get_flags. */
	const struct vext_mr *(*get)(struct vext_mr_cache *cache, void *addr, size_t length,
				     unsigned access, unsigned flags);

	/*
	 * Once per get, from any thread. The last put of a remote key deregisters it, unless it is
	 * a pool's or was asked for with VEXT_MR_COVER or VEXT_MR_CACHE_KEEP_KEYS.
	 */
	int (*put)(struct vext_mr_cache *cache, const struct vext_mr *mr);

	/* A put that also ends the keys: 0 once deregistered, EINPROGRESS while others hold it. */
	int (*revoke)(struct vext_mr_cache *cache, const struct vext_mr *mr);

	/* False if the pages have changed or may have, or were neither watched nor promised. */
	bool (*is_current)(struct vext_mr_cache *cache, const struct vext_mr *mr);

	/*
	 * Retires every entry that overlaps the range, and every such miss in flight. On a return
	 * of 0 the idle ones have been deregistered. ETIMEDOUT: another thread is held up in that.
	 */
	int (*invalidate)(struct vext_mr_cache *cache, void *addr, size_t length);

	/*
	 * On return every idle entry is deregistered. Gives the error of the first deregistration
	 * that failed since the last flush and was not reported by a put or a revoke.
	 */
	int (*flush)(struct vext_mr_cache *cache);

	/* size is sizeof(*stats). What lies past the members that the cache knows must be zero. */
	int (*query)(struct vext_mr_cache *cache, struct vext_mr_cache_stats *stats, size_t size);

	/* Short fixed names, or NULL for an unknown value. */
	const char *(*monitor_name)(enum vext_monitor monitor);
	const char *(*bypass_name)(enum vext_mr_bypass_reason reason);
	const char *(*invalidation_name)(enum vext_mr_invalidation_reason reason);

	/*
	 * Whether this thread is inside a registration that any cache is making. A registrar may
	 * call it. Code that stands in for ibv_reg_mr must not serve such a call from a cache.
	 */
	bool (*is_registering)(void);

	/*
	 * Has the cache's thread deregister the idle entries that overlap the range, and waits for
	 * that. The caller may hold its allocator's lock: ETIMEDOUT after a second without
	 * progress.
	 */
	int (*evict)(struct vext_mr_cache *cache, void *addr, size_t length);

	/*
	 * Lets slices name another PD, on any device, and registers the pools with it. Indices
	 * count up from 1 and are not reused. Adding a PD again gives its index, which is 0 for the
	 * one given to open.
	 */
	int (*add_pd)(struct vext_mr_cache *cache, struct ibv_pd *pd, uint32_t *index);

	/*
	 * Once per add. The last gives EBUSY, and changes nothing, while handles of the PD are held
	 * or being made. Otherwise it deregisters them all, and reports failures as close does.
	 */
	int (*remove_pd)(struct vext_mr_cache *cache, uint32_t index);

	/*
	 * A get for each slice, with one userfaultfd probe for each mapping. On failure nothing
	 * is held, every mrs[i] is NULL, and the result is that of the slice that failed.
	 */
	int (*get_many)(struct vext_mr_cache *cache, const struct vext_mr_slice *slices,
			size_t count, unsigned flags, const struct vext_mr **mrs);

	/* A put for each handle, also after one has failed. Gives the first error. */
	int (*put_many)(struct vext_mr_cache *cache, const struct vext_mr *const *mrs,
			size_t count);

	/*
	 * A promise: until remove_pool, these pages stay mapped and nobody replaces them. They are
	 * registered at once with every PD, are never evicted, and hit without a system call. flags
	 * must be 0. EEXIST: the range overlaps another pool.
	 */
	struct vext_mr_pool *(*add_pool)(struct vext_mr_cache *cache, void *addr, size_t length,
					 unsigned access, unsigned flags);

	/*
	 * EBUSY, and no change, while the pool's handles are held or being made. Otherwise it
	 * deregisters the pool, and reports failures as close does.
	 */
	int (*remove_pool)(struct vext_mr_cache *cache, struct vext_mr_pool *pool);

	/*
	 * From now on each miss asks the source whether the memory is its own, and each hit on that
	 * memory checks the allocations that it touches. source and its name are copied. EEXIST:
	 * the cache has a source of that name.
	 */
	int (*add_source)(struct vext_mr_cache *cache, const struct vext_mr_source *source);

	/*
	 * EBUSY, and no change, while handles of its memory are held or being made. Otherwise it
	 * deregisters them, waits for running callbacks, and reports failures as close does.
	 */
	int (*remove_source)(struct vext_mr_cache *cache, const char *name);

	/*
	 * A get for bytes of a dma-buf, which work requests address from iova on. An entry belongs
	 * to the buffer, whichever descriptor names it. fd is borrowed. pd is an index.
	 */
	const struct vext_mr *(*get_dmabuf)(struct vext_mr_cache *cache, uint32_t pd, int fd,
					    uint64_t offset, size_t length, uint64_t iova,
					    unsigned access, unsigned flags);

	/*
	 * A handle for each piece of a pool on one PD, in address order, with the pool's rights.
	 * *count gives the room in mrs, and gets their number. ERANGE, with nothing held, if that
	 * is more. Each handle needs a put. Since 1.2.
	 */
	int (*get_pieces)(struct vext_mr_cache *cache, struct vext_mr_pool *pool, uint32_t pd,
			  const struct vext_mr **mrs, size_t *count);
};

/* The same as plain functions. Since 1.2. */
#define VEXT_MR_CACHE_CALL(member, arguments, failure) \
	IBV_EXT_FORWARD(vext_mr_cache_ops, VEXT_MR_CACHE_OPS, member, arguments, failure)

static inline struct vext_mr_cache *vext_mr_cache_open(struct ibv_pd *pd,
						       const struct vext_mr_cache_attr *attr)
{
	VEXT_MR_CACHE_CALL(open, (pd, attr), NULL);
}

static inline int vext_mr_cache_close(struct vext_mr_cache *cache)
{
	VEXT_MR_CACHE_CALL(close, (cache), EOPNOTSUPP);
}

static inline const struct vext_mr *vext_mr_cache_get(struct vext_mr_cache *cache, void *addr,
						      size_t length, unsigned access,
						      unsigned flags)
{
	VEXT_MR_CACHE_CALL(get, (cache, addr, length, access, flags), NULL);
}

static inline int vext_mr_cache_put(struct vext_mr_cache *cache, const struct vext_mr *mr)
{
	VEXT_MR_CACHE_CALL(put, (cache, mr), EOPNOTSUPP);
}

static inline int vext_mr_cache_revoke(struct vext_mr_cache *cache, const struct vext_mr *mr)
{
	VEXT_MR_CACHE_CALL(revoke, (cache, mr), EOPNOTSUPP);
}

static inline bool vext_mr_cache_is_current(struct vext_mr_cache *cache, const struct vext_mr *mr)
{
	VEXT_MR_CACHE_CALL(is_current, (cache, mr), false);
}

static inline int vext_mr_cache_invalidate(struct vext_mr_cache *cache, void *addr, size_t length)
{
	VEXT_MR_CACHE_CALL(invalidate, (cache, addr, length), EOPNOTSUPP);
}

static inline int vext_mr_cache_flush(struct vext_mr_cache *cache)
{
	VEXT_MR_CACHE_CALL(flush, (cache), EOPNOTSUPP);
}

static inline int vext_mr_cache_query(struct vext_mr_cache *cache,
				      struct vext_mr_cache_stats *stats, size_t size)
{
	VEXT_MR_CACHE_CALL(query, (cache, stats, size), EOPNOTSUPP);
}

static inline const char *vext_mr_cache_monitor_name(enum vext_monitor monitor)
{
	VEXT_MR_CACHE_CALL(monitor_name, (monitor), NULL);
}

static inline const char *vext_mr_cache_bypass_name(enum vext_mr_bypass_reason reason)
{
	VEXT_MR_CACHE_CALL(bypass_name, (reason), NULL);
}

static inline const char *vext_mr_cache_invalidation_name(enum vext_mr_invalidation_reason reason)
{
	VEXT_MR_CACHE_CALL(invalidation_name, (reason), NULL);
}

static inline bool vext_mr_cache_is_registering(void)
{
	VEXT_MR_CACHE_CALL(is_registering, (), false);
}

static inline int vext_mr_cache_evict(struct vext_mr_cache *cache, void *addr, size_t length)
{
	VEXT_MR_CACHE_CALL(evict, (cache, addr, length), EOPNOTSUPP);
}

static inline int vext_mr_cache_add_pd(struct vext_mr_cache *cache, struct ibv_pd *pd,
				       uint32_t *index)
{
	VEXT_MR_CACHE_CALL(add_pd, (cache, pd, index), EOPNOTSUPP);
}

static inline int vext_mr_cache_remove_pd(struct vext_mr_cache *cache, uint32_t index)
{
	VEXT_MR_CACHE_CALL(remove_pd, (cache, index), EOPNOTSUPP);
}

static inline int vext_mr_cache_get_many(struct vext_mr_cache *cache,
					 const struct vext_mr_slice *slices, size_t count,
					 unsigned flags, const struct vext_mr **mrs)
{
	VEXT_MR_CACHE_CALL(get_many, (cache, slices, count, flags, mrs), EOPNOTSUPP);
}

static inline int vext_mr_cache_put_many(struct vext_mr_cache *cache,
					 const struct vext_mr *const *mrs, size_t count)
{
	VEXT_MR_CACHE_CALL(put_many, (cache, mrs, count), EOPNOTSUPP);
}

static inline struct vext_mr_pool *vext_mr_cache_add_pool(struct vext_mr_cache *cache, void *addr,
							  size_t length, unsigned access,
							  unsigned flags)
{
	VEXT_MR_CACHE_CALL(add_pool, (cache, addr, length, access, flags), NULL);
}

static inline int vext_mr_cache_remove_pool(struct vext_mr_cache *cache, struct vext_mr_pool *pool)
{
	VEXT_MR_CACHE_CALL(remove_pool, (cache, pool), EOPNOTSUPP);
}

static inline int vext_mr_cache_add_source(struct vext_mr_cache *cache,
					   const struct vext_mr_source *source)
{
	VEXT_MR_CACHE_CALL(add_source, (cache, source), EOPNOTSUPP);
}

static inline int vext_mr_cache_remove_source(struct vext_mr_cache *cache, const char *name)
{
	VEXT_MR_CACHE_CALL(remove_source, (cache, name), EOPNOTSUPP);
}

static inline const struct vext_mr *vext_mr_cache_get_dmabuf(struct vext_mr_cache *cache,
							     uint32_t pd, int fd, uint64_t offset,
							     size_t length, uint64_t iova,
							     unsigned access, unsigned flags)
{
	VEXT_MR_CACHE_CALL(get_dmabuf, (cache, pd, fd, offset, length, iova, access, flags), NULL);
}

static inline int vext_mr_cache_get_pieces(struct vext_mr_cache *cache, struct vext_mr_pool *pool,
					   uint32_t pd, const struct vext_mr **mrs, size_t *count)
{
	VEXT_MR_CACHE_CALL(get_pieces, (cache, pool, pd, mrs, count), EOPNOTSUPP);
}

#undef VEXT_MR_CACHE_CALL

#ifdef __cplusplus
}
#endif

#endif /* INFINIBAND_VEXT_MR_CACHE_H */
