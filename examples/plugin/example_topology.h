/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* example-topology: where a device is, and which of its addresses to use. */
#ifndef EXAMPLE_TOPOLOGY_H
#define EXAMPLE_TOPOLOGY_H

#include <netinet/in.h>

#include <infiniband/verbs_ext.h>

#define EXAMPLE_TOPOLOGY_OPS "example-topology"

/* From ibv_get_device_ext_ops(): for choosing a device before opening it. */
struct example_topology_device_ops {
	struct ibv_ext_ops_header header;

	/* The NUMA node that the device is attached to. 0, or ENOENT if it has none. */
	int (*numa_node)(struct ibv_device *device, int *node);
};

/* From ibv_get_ext_op(). */
struct example_topology_ops {
	struct ibv_ext_ops_header header;

	/* The index of the port's RoCE v2 GID for an address. 0, or ENOENT if it has none. */
	int (*find_gid)(struct ibv_context *context, uint8_t port, struct in_addr address,
			int *index);
};

#endif /* EXAMPLE_TOPOLOGY_H */
