/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Third-party extensions to libibverbs.
 *
 * An extension has a name, prefixed by the party that defines it, and a header of its own that
 * declares a table of functions. A pointer result is NULL with errno set on failure; an int result
 * is 0 or a positive errno value. Every call is thread safe.
 */
#ifndef INFINIBAND_VERBS_EXT_H
#define INFINIBAND_VERBS_EXT_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

enum ibv_extension_type {
	IBV_EXTENSION_COMMON,
	IBV_EXTENSION_VENDOR,
	IBV_EXTENSION_OFA,
	IBV_EXTENSION_RDMA_CM
};

/* A party's enum values start at its type << IBV_EXTENSION_BASE_SHIFT. */
#define IBV_EXTENSION_BASE_SHIFT 24
#define IBV_EXTENSION_MASK 0xFF000000

/*
 * A name is PARTY-REST: letters, digits, '_', '.' and '-', with something on both sides of its
 * first '-'. This is the size of the longest, with its terminator.
 */
#define IBV_EXT_NAME_MAX 64

/*
 * The first member of every table, where it is called "header". A table only ever grows at the
 * end, and lives as long as the process.
 */
struct ibv_ext_ops_header {
	uint32_t size; /* of the whole table, in bytes */
	uint32_t version;
};

/* Whether the table that ops points to is new enough to have this member, and fills it in. */
#define IBV_EXT_HAS_OP(ops, member)                                                            \
	((ops)->header.size >= offsetof(__typeof__(*(ops)), member) + sizeof((ops)->member) && \
	 (ops)->member)

/*
 * The table for use with an open context, or for NULL that of an extension that needs no device.
 * EOPNOTSUPP: unknown, or not for this device. EINVAL: a NULL or malformed name.
 */
const void *ibv_get_ext_op(struct ibv_context *context, const char *name);

/* Another spelling of ibv_get_ext_op(). */
const void *ibv_get_ext_ops(struct ibv_context *context, const char *name);

/* The table for use before the device is opened. The errors are those of ibv_get_ext_op(). */
const void *ibv_get_device_ext_ops(struct ibv_device *device, const char *name);

/* 1 if the extension has either table for this device, else 0. */
int ibv_have_ext_ops(struct ibv_device *device, const char *name);

enum ibv_ext_info_flags {
	IBV_EXT_INFO_CONTEXT_OPS = 1 << 0,    /* ibv_get_ext_op() has a table */
	IBV_EXT_INFO_DEVICE_OPS = 1 << 1,     /* ibv_get_device_ext_ops() has a table */
	IBV_EXT_INFO_DEVICE_SPECIFIC = 1 << 2 /* written for this very device */
};

struct ibv_ext_info {
	uint32_t size;
	uint32_t flags;	  /* enum ibv_ext_info_flags */
	uint32_t version; /* of the context table, or without one of the device table */
	uint32_t reserved;
	const char *name;  /* NULL if a plugin broke before it gave one */
	const char *path;  /* the file that provides it */
	const char *error; /* why it was skipped; NULL if it works */
};

/*
 * The extensions that a look-up on this device would find, by name, as a NULL-terminated array.
 * The device and num may be NULL. Release the result with ibv_free_ext_list().
 */
struct ibv_ext_info **ibv_get_ext_list(struct ibv_device *device, int *num);

/*
 * The plugins that were skipped, each with its reason, by path and in the same form. The init of
 * one that needs a device shows here only after a look-up or listing on that device has run it.
 */
struct ibv_ext_info **ibv_get_ext_failures(int *num);

void ibv_free_ext_list(struct ibv_ext_info **list);

/*
 * What errno cannot say: a sentence about this thread's last failed look-up, or its last failed
 * call that an extension documents as leaving one. Never NULL; valid until the thread's next call
 * to this library or to an extension.
 */
const char *ibv_ext_last_error(void);

/*
 * For an extension's header: the body of a plain function that calls a member of the table which
 * ibv_get_ext_op(NULL, name) gives. If there is no such table or member, the function sets errno to
 * EOPNOTSUPP and returns failure.
 */
#define IBV_EXT_FORWARD(table, name, member, arguments, failure)             \
	static const struct table *known;                                    \
	const struct table *ops = __atomic_load_n(&known, __ATOMIC_ACQUIRE); \
	if (!ops) {                                                          \
		ops = (const struct table *)ibv_get_ext_op(NULL, name);      \
		__atomic_store_n(&known, ops, __ATOMIC_RELEASE);             \
	}                                                                    \
	if (ops && IBV_EXT_HAS_OP(ops, member))                              \
		return ops->member arguments;                                \
	errno = EOPNOTSUPP;                                                  \
	return failure

#ifdef __cplusplus
}
#endif

#endif /* INFINIBAND_VERBS_EXT_H */
