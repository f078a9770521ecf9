/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * /dev/ummunotify tells a process when the pages behind ranges of its address
 * space may have been replaced.
 *
 * Open it read-only, register ranges, and read() events. mmap() of one shared,
 * read-only page at offset 0 gives a __u64 counter that rises whenever an event
 * is queued, so that "has anything happened?" costs one load.
 *
 * A descriptor serves only the address space that opened it. Any other gets
 * EPERM, and EPOLLERR from poll().
 */
#ifndef _UAPI_LINUX_UMMUNOTIFY_H
#define _UAPI_LINUX_UMMUNOTIFY_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* Check flags and reserved of struct ummunotify_register_ioctl; else both are ignored. */
#define UMMUNOTIFY_FEATURE_REGISTER_FLAGS 0x1
/* Allow UMMUNOTIFY_SEAL_REGION. */
#define UMMUNOTIFY_FEATURE_SEAL 0x2

/* Refuse a range with a hole (EFAULT), or with device memory or PROT_NONE in it (ENODEV). */
#define UMMUNOTIFY_REGISTER_ORDINARY 0x1

/**
 * struct ummunotify_register_ioctl - a range to watch
 * @start: its first byte
 * @end: the byte after its last; neither needs to be page aligned
 * @user_cookie: names the watch, and is unique within the descriptor
 * @flags: UMMUNOTIFY_REGISTER_*
 * @reserved: zero
 */
struct ummunotify_register_ioctl {
	__u64 start;
	__u64 end;
	__u64 user_cookie;
	__u32 flags;
	__u32 reserved;
};

#define UMMUNOTIFY_MAGIC 'U'

/* Offers feature bits and gets back those now in force. Optional; only before any other use. */
#define UMMUNOTIFY_EXCHANGE_FEATURES _IOWR(UMMUNOTIFY_MAGIC, 1, __u32)
/* Every invalidation that ends after this returns is reported, until the watch is unregistered. */
#define UMMUNOTIFY_REGISTER_REGION _IOW(UMMUNOTIFY_MAGIC, 2, struct ummunotify_register_ioctl)
/* Takes a pointer to the cookie. No event for the watch is delivered afterwards. */
#define UMMUNOTIFY_UNREGISTER_REGION _IOW(UMMUNOTIFY_MAGIC, 3, __u64)
/*
 * Takes a pointer to the cookie of a watch that has not fired, and whose pages
 * the caller has pinned. Until its first event, invalidations that leave those
 * very pages mapped and writable need not be reported. They still raise the
 * counter. The pages stay pinned until the watch is unregistered.
 */
#define UMMUNOTIFY_SEAL_REGION _IOW(UMMUNOTIFY_MAGIC, 4, __u64)

enum {
	/* A watched range changed. At most one is queued for each watch. */
	UMMUNOTIFY_EVENT_TYPE_INVAL = 0,
	/* Every event up to this value of the counter has been delivered. */
	UMMUNOTIFY_EVENT_TYPE_LAST = 1,
};

enum {
	/* Only hint_start..hint_end changed. Without it they hold the whole watched range. */
	UMMUNOTIFY_EVENT_FLAG_HINT = 1 << 0,
};

/**
 * struct ummunotify_event - what read() returns
 * @type: UMMUNOTIFY_EVENT_TYPE_*
 * @flags: UMMUNOTIFY_EVENT_FLAG_*
 * @hint_start: INVAL: the first byte that may have changed
 * @hint_end: INVAL: the byte after the last
 * @user_cookie_counter: INVAL: the watch's cookie. LAST: the counter
 */
struct ummunotify_event {
	__u32 type;
	__u32 flags;
	__u64 hint_start;
	__u64 hint_end;
	__u64 user_cookie_counter;
};

#endif /* _UAPI_LINUX_UMMUNOTIFY_H */
