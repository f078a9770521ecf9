/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * vext-sa-notice: the notices of an InfiniBand subnet administrator (SA), for any process.
 *
 * vext-noticed(8) subscribes at the SA and shares the notices out. The extension makes every struct
 * here, and the caller only reads them. Numbers are in host order. See vext_sa_notice(7).
 */
#ifndef INFINIBAND_VEXT_SA_NOTICE_H
#define INFINIBAND_VEXT_SA_NOTICE_H

#include <infiniband/verbs_ext.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VEXT_SA_NOTICE_OPS "vext-sa-notice"

/* The size of a Notice attribute. */
#define VEXT_SA_NOTICE_SIZE 80
/* How many ids one channel can have. */
#define VEXT_SA_MAX_IDS 128

enum vext_sa_trap {
	VEXT_SA_TRAP_GID_IN_SERVICE = 64,
	VEXT_SA_TRAP_GID_OUT_OF_SERVICE = 65,
	VEXT_SA_TRAP_MCAST_CREATED = 66,
	VEXT_SA_TRAP_MCAST_DELETED = 67,
	VEXT_SA_TRAP_LINK_STATE = 128,
	VEXT_SA_TRAP_LINK_INTEGRITY = 129,
	VEXT_SA_TRAP_BUFFER_OVERRUN = 130,
	VEXT_SA_TRAP_FLOW_CONTROL = 131,
	/* These three can carry keys, so by default only root may have them. */
	VEXT_SA_TRAP_BAD_M_KEY = 256,
	VEXT_SA_TRAP_BAD_P_KEY = 257,
	VEXT_SA_TRAP_BAD_Q_KEY = 258,
	/* Every generic trap that the user may have, including those with no name here. */
	VEXT_SA_TRAP_ALL = 0xFFFF
};

struct vext_sa_event_channel {
	uint32_t size;
	/*
	 * Readable when get_event has work to do, which does not always end in an event. So a
	 * program that polls it should also set O_NONBLOCK on it. Never read or close it.
	 */
	int fd;
};

enum vext_sa_id_flags {
	/* The SA was out of reach when the id was made. A reset tells when it has subscribed. */
	VEXT_SA_ID_DEFERRED = 1 << 0
};

/* A subscription. It never changes. */
struct vext_sa_id {
	uint32_t size;
	uint32_t flags; /* enum vext_sa_id_flags */
	struct vext_sa_event_channel *channel;
	void *context; /* the caller's pointer */
	const char *ca_name;
	uint16_t trap_number;
	uint8_t port_num;
};

struct vext_sa_event {
	uint32_t size;
	/*
	 * 0: a notice. ENETRESET: notices may have been lost, and the subscription goes on. Any
	 * other errno value: it has ended for that reason, and the id remains to be freed.
	 */
	int status;
	struct vext_sa_id *id; /* valid until it is freed */
	void *context;	       /* the id's */

	/* The rest is zero unless this is a notice. */
	uint8_t raw[VEXT_SA_NOTICE_SIZE]; /* as the SA sent it */
	union ibv_gid issuer_gid;
	uint32_t producer_type; /* 1 a CA, 2 a switch, 3 a router, 4 a class manager */
	uint16_t trap_number;
	uint16_t issuer_lid;

	/* Each of these is zero except for the traps that are named. */
	union ibv_gid gid;  /* 64 to 67: the port or group; 257, 258: the packet's source */
	union ibv_gid gid2; /* 257, 258: its destination */
	uint64_t key;	    /* 256 to 258: the bad key */
	uint32_t qp, qp2;   /* 257, 258: source and destination */
	uint32_t attr_mod;  /* 256 */
	uint16_t attr_id;   /* 256 */
	uint16_t lid;	    /* 128 to 131: where it happened; 256 to 258: the packet's source */
	uint16_t lid2;	    /* 257, 258: its destination */
	uint8_t port_num;   /* 129 to 131 */
	uint8_t method;	    /* 256 */
	uint8_t sl;	    /* 257, 258 */

	uint8_t type; /* of any notice: 0 fatal, 1 urgent, 2 security, 3 management, 4 information
		       */
};

/*
 * Every call is thread safe, but nothing may use a channel or an id while it is being released.
 * In a forked child, an inherited channel gives ESTALE and can only be released.
 */
struct vext_sa_notice_ops {
	struct ibv_ext_ops_header header;

	/* This and the two calls that register leave a sentence for ibv_ext_last_error(). */
	struct vext_sa_event_channel *(*create_event_channel)(void);
	/* Also frees the channel's ids. */
	int (*destroy_event_channel)(struct vext_sa_event_channel *channel);

	/* Waits for the SA's answer. EOPNOTSUPP: the port is not InfiniBand. */
	struct vext_sa_id *(*register_inform_info)(struct vext_sa_event_channel *channel,
						   struct ibv_context *device, uint8_t port_num,
						   uint16_t trap_number, void *context);
	/* A NULL name stands for any CA, and port 0 for any port. An active port is preferred. */
	struct vext_sa_id *(*register_by_name)(struct vext_sa_event_channel *channel,
					       const char *ca_name, uint8_t port_num,
					       uint16_t trap_number, void *context);
	/* Ends the subscription. get_event gives no more events for it. */
	int (*free_id)(struct vext_sa_id *id);

	/* Waits for an event, or gives EAGAIN if the channel's fd has O_NONBLOCK. */
	int (*get_event)(struct vext_sa_event_channel *channel, struct vext_sa_event **event);
	/* Frees an event, which may have outlived its id and its channel. */
	int (*ack_event)(struct vext_sa_event *event);
};

/* The same as plain functions. Since 1.2. */
#define VEXT_SA_NOTICE_CALL(member, arguments, failure) \
	IBV_EXT_FORWARD(vext_sa_notice_ops, VEXT_SA_NOTICE_OPS, member, arguments, failure)

static inline struct vext_sa_event_channel *vext_sa_notice_create_event_channel(void)
{
	VEXT_SA_NOTICE_CALL(create_event_channel, (), NULL);
}

static inline int vext_sa_notice_destroy_event_channel(struct vext_sa_event_channel *channel)
{
	VEXT_SA_NOTICE_CALL(destroy_event_channel, (channel), EOPNOTSUPP);
}

static inline struct vext_sa_id *
vext_sa_notice_register_inform_info(struct vext_sa_event_channel *channel,
				    struct ibv_context *device, uint8_t port_num,
				    uint16_t trap_number, void *context)
{
	VEXT_SA_NOTICE_CALL(register_inform_info, (channel, device, port_num, trap_number, context),
			    NULL);
}

static inline struct vext_sa_id *
vext_sa_notice_register_by_name(struct vext_sa_event_channel *channel, const char *ca_name,
				uint8_t port_num, uint16_t trap_number, void *context)
{
	VEXT_SA_NOTICE_CALL(register_by_name, (channel, ca_name, port_num, trap_number, context),
			    NULL);
}

static inline int vext_sa_notice_free_id(struct vext_sa_id *id)
{
	VEXT_SA_NOTICE_CALL(free_id, (id), EOPNOTSUPP);
}

static inline int vext_sa_notice_get_event(struct vext_sa_event_channel *channel,
					   struct vext_sa_event **event)
{
	VEXT_SA_NOTICE_CALL(get_event, (channel, event), EOPNOTSUPP);
}

static inline int vext_sa_notice_ack_event(struct vext_sa_event *event)
{
	VEXT_SA_NOTICE_CALL(ack_event, (event), EOPNOTSUPP);
}

#undef VEXT_SA_NOTICE_CALL

#ifdef __cplusplus
}
#endif

#endif /* INFINIBAND_VEXT_SA_NOTICE_H */
