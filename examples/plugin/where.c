/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* where ADDRESS: says which device has this IPv4 address, at which GID index and NUMA node. */
#include <arpa/inet.h>
#include <stdio.h>

#include "example_topology.h"

static int describe(struct ibv_device *device, struct in_addr address)
{
	const struct example_topology_device_ops *device_ops;
	const struct example_topology_ops *ops;
	struct ibv_context *context;
	int found, index, node = -1;

	device_ops = ibv_get_device_ext_ops(device, EXAMPLE_TOPOLOGY_OPS);
	if (!device_ops) {
		fprintf(stderr, "%s\n", ibv_ext_last_error());
		return 0;
	}
	if (IBV_EXT_HAS_OP(device_ops, numa_node))
		device_ops->numa_node(device, &node);

	context = ibv_open_device(device);
	if (!context)
		return 0;
	ops = ibv_get_ext_op(context, EXAMPLE_TOPOLOGY_OPS);
	found = ops && ops->find_gid(context, 1, address, &index) == 0;
	if (found)
		printf("%s: GID index %d, NUMA node %d\n", ibv_get_device_name(device), index,
		       node);
	ibv_close_device(context);
	return found;
}

int main(int argc, char **argv)
{
	struct ibv_device **devices;
	struct in_addr address;
	int found = 0;

	if (argc != 2 || inet_pton(AF_INET, argv[1], &address) != 1) {
		fprintf(stderr, "usage: where IPV4_ADDRESS\n");
		return 2;
	}
	devices = ibv_get_device_list(NULL);
	for (int i = 0; devices && devices[i]; i++)
		found += describe(devices[i], address);
	if (devices)
		ibv_free_device_list(devices);
	if (!found)
		fprintf(stderr, "no device has that address\n");
	return !found;
}
