/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * vext-mmu-notify: the kernel says when the pages behind a range of addresses change.
 *
 * For those who keep their own registration cache. A pointer result is NULL with errno set on
 * failure; an int result is 0 or a positive errno value. Each failure, but for the EBUSY of
 * confirm and the two settle calls, leaves a sentence for ibv_ext_last_error(). Every call is
 * thread safe. One from a signal handler may give EDEADLK, and has then done nothing.
 *
 * In the child of a fork an inherited channel is dead, and its generation must not be trusted:
 * unwatch, dereg_mr and destroy_channel succeed and do nothing, and the rest give ESTALE.
 */
#ifndef INFINIBAND_VEXT_MMU_NOTIFY_H
#define INFINIBAND_VEXT_MMU_NOTIFY_H

#include <stdbool.h>
#include <sys/uio.h>

#include <infiniband/verbs_ext.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VEXT_MMU_NOTIFY_OPS "vext-mmu-notify"

enum vext_monitor {
	VEXT_MONITOR_NONE,
	VEXT_MONITOR_USERFAULTFD,
	VEXT_MONITOR_UMMUNOTIFY,
	VEXT_MONITOR_PAGEMAP /* it has no events, so only vext-mr-cache uses it, and no channel */
};

/* Why a monitor cannot vouch for a range, with the errno that goes with it. */
enum vext_mmu_refusal {
	VEXT_MMU_REFUSED_NOTHING,	/* not refused: any failure has another cause */
	VEXT_MMU_REFUSED_NO_MONITOR,	/* EOPNOTSUPP */
	VEXT_MMU_REFUSED_UNMAPPED,	/* EFAULT: the range has a hole */
	VEXT_MMU_REFUSED_MEMORY_KIND,	/* EMEDIUMTYPE: shared or file memory, under userfaultfd */
	VEXT_MMU_REFUSED_DEVICE_MEMORY, /* ENODEV: GPU, BAR or a PROT_NONE reservation */
	VEXT_MMU_REFUSED_FOREIGN,	/* EBUSY: another userfaultfd owns the mapping */
	VEXT_MMU_REFUSED_RESOURCES,	/* ENOSPC: out of watches, mappings or memory */
	VEXT_MMU_REFUSED_UNSTABLE,	/* EAGAIN: mappings kept changing, or may still be */
	VEXT_MMU_REFUSED_FORK_TRACKING, /* EDEADLK: ibv_fork_init() tracking is active */
	VEXT_MMU_REFUSED_NOISY,		/* ECANCELED: see VEXT_MMU_AVOID_NOISE */
	VEXT_MMU_REFUSED_GPU_HMM /* EXDEV: the process uses a GPU that userfaultfd would hinder */
};

enum vext_mmu_channel_attr_flags {
	/*
	 * A promise about the whole process: every unmap of watched memory returns before its
	 * address is used again, as in a program that maps and unmaps on one thread.
	 */
	VEXT_MMU_ORDERED_UNMAPS = 1 << 0,
	/*
	 * Under userfaultfd, a watch slows every unmap and discard in its whole mapping. Where
	 * those are frequent, fire this channel's watches and refuse new ones for a while.
	 */
	VEXT_MMU_AVOID_NOISE = 1 << 1,
	/* The caller sees to libibverbs' fork tracking, so watch_pinned does not refuse for it. */
	VEXT_MMU_UNTRACKED_PINS = 1 << 2
};

struct vext_mmu_channel_attr {
	uint32_t size;
	uint32_t flags; /* enum vext_mmu_channel_attr_flags */
};

enum vext_mmu_channel_flags {
	/* The generation alone does not suffice: call confirm before loading it. */
	VEXT_MMU_CHANNEL_NEEDS_SETTLE = 1 << 0,
	/* With vext-bpf(8): settle makes a system call only after the process has mapped memory. */
	VEXT_MMU_CHANNEL_COUNTS_MAPPINGS = 1 << 1
};

/* Read-only to the caller. */
struct vext_mmu_channel {
	uint32_t size;
	uint32_t flags;	  /* enum vext_mmu_channel_flags */
	uint32_t monitor; /* enum vext_monitor */
	/*
	 * Readable from an event until a read_events that finds none. Only poll it. It becomes -1
	 * when read_events finds that the program has closed it.
	 */
	int fd;
	/*
	 * Load it with acquire ordering. While it equals the value that read_events gave, there has
	 * been no event since. It may also differ when there is none. Compare for equality only.
	 */
	const uint64_t *generation;
	/*
	 * About how long one event holds up the thread that causes it, which may be 0, and how many
	 * times this channel's watches have so held one up. read_events updates both.
	 */
	uint64_t delay_ns, delays;
	/*
	 * Load both with acquire ordering, before the generation. If they are equal, settle and
	 * confirm have nothing to do and need not be called. Neither is NULL.
	 */
	const uint64_t *mapping_calls, *settled_at;
};

struct vext_mmu_watch;

struct vext_mmu_event {
	uint64_t cookie;
	void *addr; /* the part of the watched range that changed, or all of it */
	size_t length;
	uint32_t kind; /* enum vext_mmu_event_kind */
	uint32_t reserved;
};

enum vext_mmu_event_kind {
	VEXT_MMU_EVENT_CHANGED, /* the monitor does not say how */
	VEXT_MMU_EVENT_UNMAPPED,
	VEXT_MMU_EVENT_MOVED,
	VEXT_MMU_EVENT_DISCARDED,
	VEXT_MMU_EVENT_GIVEN_UP /* for VEXT_MMU_AVOID_NOISE: later changes are not reported */
};

/* Any way of pinning pages, for watch_pinned. Both run on the calling thread, under no lock. */
struct vext_mmu_pinner {
	uint32_t size;
	int (*pin)(void *arg, void **pin); /* 0 or an errno value */
	void (*unpin)(void *arg, void *pin);
	void *arg;
};

struct vext_mmu_notify_ops {
	struct ibv_ext_ops_header header;

	/* attr may be NULL. */
	struct vext_mmu_channel *(*create_channel)(const struct vext_mmu_channel_attr *attr);

	/* Ends the channel's watches. EBUSY while it has registrations from reg_mr. */
	int (*destroy_channel)(struct vext_mmu_channel *channel);

	/*
	 * A watch fires once. An event may be spurious; none is lost. Fired or not, the watch must
	 * be ended with unwatch. Here and below, refusal may be NULL.
	 */
	struct vext_mmu_watch *(*watch)(struct vext_mmu_channel *channel, void *addr, size_t length,
					uint64_t cookie, enum vext_mmu_refusal *refusal);

	/* Frees the watch, and drops its event if that has not been read. */
	int (*unwatch)(struct vext_mmu_channel *channel, struct vext_mmu_watch *watch);

	/*
	 * Watches and pins in the one safe order: watch, pin, check again. Pinning can itself
	 * change pages, so pin may be called more than once; every pin but the one left in *pin is
	 * undone. On failure nothing is left. The event may be read by another thread before this
	 * returns.
	 */
	struct vext_mmu_watch *(*watch_pinned)(struct vext_mmu_channel *channel, void *addr,
					       size_t length, uint64_t cookie,
					       const struct vext_mmu_pinner *pinner, void **pin,
					       enum vext_mmu_refusal *refusal);

	/* watch_pinned with ibv_reg_mr. Only dereg_mr, which undoes both, may release the result.
	 */
	struct ibv_mr *(*reg_mr)(struct vext_mmu_channel *channel, struct ibv_pd *pd, void *addr,
				 size_t length, unsigned access, uint64_t cookie,
				 enum vext_mmu_refusal *refusal);
	int (*dereg_mr)(struct vext_mmu_channel *channel, struct ibv_mr *mr);

	/*
	 * Never waits for an event. Stores up to *count of them, event_size bytes apart, and sets
	 * *count to how many it stored. If that is fewer than there was room for, it has also set
	 * *generation, which may be NULL: record the value as seen once the events are applied. One
	 * who polls the fd must call it until it stores none.
	 */
	int (*read_events)(struct vext_mmu_channel *channel, struct vext_mmu_event *events,
			   size_t event_size, size_t *count, uint64_t *generation);

	/*
	 * Is everything that read_events has not reported still mapped as it was? 0: yes. EAGAIN:
	 * there are events to read. EBUSY: other threads kept unmapping, so nobody can tell now.
	 */
	int (*check)(struct vext_mmu_channel *channel);

	/*
	 * The first half of check, for those who compare the generation themselves: waits, for a
	 * bounded time, until every change that has taken effect shows in it. 0 or EBUSY.
	 */
	int (*settle)(struct vext_mmu_channel *channel);

	/*
	 * Could this process use the monitor? 0, or the errno value that says why not, with a
	 * sentence for ibv_ext_last_error().
	 */
	int (*probe_monitor)(enum vext_monitor monitor);

	/* Short fixed names, or NULL for an unknown value. */
	const char *(*monitor_name)(enum vext_monitor monitor);
	const char *(*refusal_name)(enum vext_mmu_refusal refusal);

	/*
	 * For those who cannot use watch_pinned: says that the range has been pinned since the
	 * watch began. Changes that leave pinned pages in place need then no longer be reported.
	 */
	int (*seal)(struct vext_mmu_channel *channel, struct vext_mmu_watch *watch);

	/* settle, but waits for no longer than this. It spins, and with 0 it looks only once. */
	int (*settle_within)(struct vext_mmu_channel *channel, uint64_t nanoseconds);

	/*
	 * settle_within for a hit on these bytes, which must lie in one watch. It also fires that
	 * watch if they have changed without an event, as by shmat(SHM_REMAP). If more is not NULL,
	 * it tries to answer for their whole mapping, and sets *more to the addresses that it has
	 * answered for, or to nothing if those are only the given ones. Since 1.2.
	 */
	int (*confirm)(struct vext_mmu_channel *channel, const void *addr, size_t length,
		       uint64_t nanoseconds, struct iovec *more);

	/*
	 * The bounds of the mapping at addr, for deciding how much to register. They may change at
	 * once. *had_discard: the monitor has seen a discard in it, which only userfaultfd can, and
	 * only while the mapping has a watch. ENOENT: nothing is mapped there. Since 1.2.
	 */
	int (*find_mapping)(struct vext_mmu_channel *channel, const void *addr,
			    struct iovec *mapping, bool *had_discard);
};

/* The same as plain functions. Since 1.2. */
#define VEXT_MMU_NOTIFY_CALL(member, arguments, failure) \
	IBV_EXT_FORWARD(vext_mmu_notify_ops, VEXT_MMU_NOTIFY_OPS, member, arguments, failure)

static inline struct vext_mmu_channel *
vext_mmu_notify_create_channel(const struct vext_mmu_channel_attr *attr)
{
	VEXT_MMU_NOTIFY_CALL(create_channel, (attr), NULL);
}

static inline int vext_mmu_notify_destroy_channel(struct vext_mmu_channel *channel)
{
	VEXT_MMU_NOTIFY_CALL(destroy_channel, (channel), EOPNOTSUPP);
}

static inline struct vext_mmu_watch *vext_mmu_notify_watch(struct vext_mmu_channel *channel,
							   void *addr, size_t length,
							   uint64_t cookie,
							   enum vext_mmu_refusal *refusal)
{
	VEXT_MMU_NOTIFY_CALL(watch, (channel, addr, length, cookie, refusal), NULL);
}

static inline int vext_mmu_notify_unwatch(struct vext_mmu_channel *channel,
					  struct vext_mmu_watch *watch)
{
	VEXT_MMU_NOTIFY_CALL(unwatch, (channel, watch), EOPNOTSUPP);
}

static inline struct vext_mmu_watch *
vext_mmu_notify_watch_pinned(struct vext_mmu_channel *channel, void *addr, size_t length,
			     uint64_t cookie, const struct vext_mmu_pinner *pinner, void **pin,
			     enum vext_mmu_refusal *refusal)
{
	VEXT_MMU_NOTIFY_CALL(watch_pinned, (channel, addr, length, cookie, pinner, pin, refusal),
			     NULL);
}

static inline struct ibv_mr *vext_mmu_notify_reg_mr(struct vext_mmu_channel *channel,
						    struct ibv_pd *pd, void *addr, size_t length,
						    unsigned access, uint64_t cookie,
						    enum vext_mmu_refusal *refusal)
{
	VEXT_MMU_NOTIFY_CALL(reg_mr, (channel, pd, addr, length, access, cookie, refusal), NULL);
}

static inline int vext_mmu_notify_dereg_mr(struct vext_mmu_channel *channel, struct ibv_mr *mr)
{
	VEXT_MMU_NOTIFY_CALL(dereg_mr, (channel, mr), EOPNOTSUPP);
}

static inline int vext_mmu_notify_read_events(struct vext_mmu_channel *channel,
					      struct vext_mmu_event *events, size_t event_size,
					      size_t *count, uint64_t *generation)
{
	VEXT_MMU_NOTIFY_CALL(read_events, (channel, events, event_size, count, generation),
			     EOPNOTSUPP);
}

static inline int vext_mmu_notify_check(struct vext_mmu_channel *channel)
{
	VEXT_MMU_NOTIFY_CALL(check, (channel), EOPNOTSUPP);
}

static inline int vext_mmu_notify_settle(struct vext_mmu_channel *channel)
{
	VEXT_MMU_NOTIFY_CALL(settle, (channel), EOPNOTSUPP);
}

static inline int vext_mmu_notify_probe_monitor(enum vext_monitor monitor)
{
	VEXT_MMU_NOTIFY_CALL(probe_monitor, (monitor), EOPNOTSUPP);
}

static inline const char *vext_mmu_notify_monitor_name(enum vext_monitor monitor)
{
	VEXT_MMU_NOTIFY_CALL(monitor_name, (monitor), NULL);
}

static inline const char *vext_mmu_notify_refusal_name(enum vext_mmu_refusal refusal)
{
	VEXT_MMU_NOTIFY_CALL(refusal_name, (refusal), NULL);
}

static inline int vext_mmu_notify_seal(struct vext_mmu_channel *channel,
				       struct vext_mmu_watch *watch)
{
	VEXT_MMU_NOTIFY_CALL(seal, (channel, watch), EOPNOTSUPP);
}

static inline int vext_mmu_notify_settle_within(struct vext_mmu_channel *channel,
						uint64_t nanoseconds)
{
	VEXT_MMU_NOTIFY_CALL(settle_within, (channel, nanoseconds), EOPNOTSUPP);
}

static inline int vext_mmu_notify_confirm(struct vext_mmu_channel *channel, const void *addr,
					  size_t length, uint64_t nanoseconds, struct iovec *more)
{
	VEXT_MMU_NOTIFY_CALL(confirm, (channel, addr, length, nanoseconds, more), EOPNOTSUPP);
}

static inline int vext_mmu_notify_find_mapping(struct vext_mmu_channel *channel, const void *addr,
					       struct iovec *mapping, bool *had_discard)
{
	VEXT_MMU_NOTIFY_CALL(find_mapping, (channel, addr, mapping, had_discard), EOPNOTSUPP);
}

#undef VEXT_MMU_NOTIFY_CALL

#ifdef __cplusplus
}
#endif

#endif /* INFINIBAND_VEXT_MMU_NOTIFY_H */
