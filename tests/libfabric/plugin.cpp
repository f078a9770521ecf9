// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A plugin on libfabric, as an MPI library has. The program that loads it does not link libfabric.
#include <cstring>

#include <rdma/fabric.h>

extern "C" int fi_fabric_1_0(fi_fabric_attr *attr, fid_fabric **fabric, void *context);
__asm__(".symver fi_fabric_1_0, fi_fabric@FABRIC_1.0");

// The provider talks to nobody until there is an endpoint.
extern "C" int open_fabric(bool old_version)
{
	fi_info *hints = fi_allocinfo(), *info = nullptr;
	hints->fabric_attr->prov_name = strdup("udp");
	int error = fi_getinfo(FI_VERSION(1, 13), nullptr, nullptr, 0, hints, &info);
	fi_freeinfo(hints);
	if (error)
		return error;
	// The old struct ends before this member, so the old function must not be reading it.
	if (old_version)
		info->fabric_attr->api_version = UINT32_MAX;
	fid_fabric *fabric = nullptr;
	error = (old_version ? fi_fabric_1_0 : fi_fabric)(info->fabric_attr, &fabric, nullptr);
	if (!error) {
		const bool believed = fabric->api_version == info->fabric_attr->api_version;
		error = fi_close(&fabric->fid) || believed == old_version;
	}
	fi_freeinfo(info);
	return error;
}
