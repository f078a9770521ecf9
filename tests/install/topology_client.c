/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finds the example extension for a made-up device whose sysfs folder is given, and prints its
 * node. */
#include <errno.h>
#include <stdio.h>

#include "example_topology.h"

int main(int argc, char **argv)
{
	struct ibv_device device = {.name = "made-up0"};
	struct ibv_context context = {.device = &device};
	const struct example_topology_device_ops *device_ops;
	const struct example_topology_ops *ops;
	int node = -1;

	if (argc != 2 || ibv_get_ext_op(NULL, EXAMPLE_TOPOLOGY_OPS) || errno != EOPNOTSUPP)
		return 1;
	snprintf(device.ibdev_path, sizeof(device.ibdev_path), "%s", argv[1]);
	ops = ibv_get_ext_op(&context, EXAMPLE_TOPOLOGY_OPS);
	device_ops = ibv_get_device_ext_ops(&device, EXAMPLE_TOPOLOGY_OPS);
	if (!ops || !IBV_EXT_HAS_OP(ops, find_gid) || !device_ops ||
	    device_ops->numa_node(&device, &node))
		return 1;
	printf("%d\n", node);
	return 0;
}
