// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// PROCMAP_QUERY, from Linux 6.11: what is mapped at one address. It allocates nothing.
#pragma once

#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <span>
#include <string_view>

#include "util/range.hpp"

namespace vext::mmu {

struct MapInfo {
	Range range;
	bool accessible = false, shared = false;
	bool hugetlb = false;
	bool has_file = false;
	uint64_t inode = 0;
	std::string_view name; // in the caller's buffer, where a null follows it
};

// maps is an open /proc/PID/maps. ENOENT if nothing is mapped there, ENOTTY on an older kernel, and
// ENAMETOOLONG if there is a buffer and the name does not fit.
inline Result<MapInfo> query_map(int maps, uintptr_t address, std::span<char> name = {})
{
	// The headers that we are built with may predate it.
	struct {
		uint64_t size, flags, address;
		uint64_t start, end, permissions, page_size, offset, inode;
		uint32_t major, minor, name_size, build_id_size;
		uint64_t name, build_id;
	} query{};
	constexpr uint64_t any_access = 0x7, shared = 0x8;

	query.size = sizeof(query);
	query.address = address;
	query.name = reinterpret_cast<uintptr_t>(name.data());
	query.name_size = static_cast<uint32_t>(name.size());
	if (syscall(SYS_ioctl, maps, _IOWR('f', 17, decltype(query)), &query))
		return last_error();
	return MapInfo{{static_cast<uintptr_t>(query.start), static_cast<uintptr_t>(query.end)},
		       (query.permissions & any_access) != 0,
		       (query.permissions & shared) != 0,
		       query.page_size > page_size(),
		       query.major || query.minor || query.inode,
		       query.inode,
		       {name.data(), query.name_size ? query.name_size - 1 : 0}};
}

} // namespace vext::mmu
