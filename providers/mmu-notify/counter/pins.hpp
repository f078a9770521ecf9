// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Opens what vext-bpf has pinned. It needs no privilege, and no libbpf.
#pragma once

#include <linux/bpf.h>
#include <sys/stat.h>

#include <array>

#include "providers/mmu-notify/counter/layout.h"
#include "util/fd.hpp"
#include "util/file.hpp"
#include "util/mapping.hpp"

namespace vext::counter {

constexpr const char *run_folder = "/run/verbs-ext";
constexpr const char *pin_folder = "/run/verbs-ext/bpf";
// Every version has the first.
constexpr std::array<const char *, VEXT_COUNTER_LINKS> link_paths{
	"/run/verbs-ext/bpf/link", "/run/verbs-ext/bpf/link2", "/run/verbs-ext/bpf/link3"};
constexpr const char *table_path = "/run/verbs-ext/bpf/counters";

// Why the counter is not to be used. False if there is no such reason.
struct Obstacle {
	const char *cause = nullptr; // a fixed word, for scripts
	const char *why = nullptr;

	explicit operator bool() const { return cause; }
};

inline bool only_root_can_change(const char *folder)
{
	struct stat status {};
	return !lstat(folder, &status) && S_ISDIR(status.st_mode) && status.st_uid == 0 &&
	       !(status.st_mode & (S_IWGRP | S_IWOTH));
}

// A frozen table can still be written by any BPF program.
inline Obstacle check_who_may_load_programs()
{
	auto disabled = read_file("/proc/sys/kernel/unprivileged_bpf_disabled");
	if (disabled && !disabled->starts_with('0'))
		return {};
	return {"unprivileged-bpf",
		"any user may load a BPF program, and could write to its table"};
}
constexpr const char *forbid_programs = "sudo sysctl kernel.unprivileged_bpf_disabled=2";

// It makes no bpf system call.
inline Obstacle look_at_pins()
{
	constexpr Obstacle untrusted{"untrusted",
				     "root is not the sole owner of /run/verbs-ext/bpf"};
	for (const char *path : {link_paths[0], table_path}) {
		struct stat status {};
		if (lstat(path, &status))
			return errno == ENOENT ? Obstacle{"not-loaded", "it is not loaded"}
					       : Obstacle{"denied", "its pins cannot be reached"};
		if (status.st_uid != 0 || !S_ISREG(status.st_mode))
			return untrusted;
	}
	if (!only_root_can_change(run_folder) || !only_root_can_change(pin_folder))
		return untrusted;
	return check_who_may_load_programs();
}

// The kernel wants zeroes in all of the union.
inline bpf_attr empty_request()
{
	bpf_attr request;
	std::memset(&request, 0, sizeof(request));
	return request;
}

inline Result<Fd> open_pin(const char *path)
{
	bpf_attr request = empty_request();
	request.pathname = reinterpret_cast<uintptr_t>(path);
	return Fd::from(syscall(SYS_bpf, BPF_OBJ_GET, &request, sizeof(request)));
}

template <typename Info> Result<Info> describe(int fd)
{
	Info info;
	std::memset(&info, 0, sizeof(info));
	bpf_attr request = empty_request();
	request.info.bpf_fd = static_cast<__u32>(fd);
	request.info.info_len = sizeof(info);
	request.info.info = reinterpret_cast<uintptr_t>(&info);
	if (syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &request, sizeof(request)))
		return last_error();
	return info;
}

struct Pins {
	Obstacle open()
	{
		if (const Obstacle obstacle = look_at_pins())
			return obstacle;
		constexpr Obstacle denied{"denied", "its pins cannot be opened"};
		auto map = open_pin(table_path);
		if (!map)
			return denied;
		auto map_info = describe<bpf_map_info>(map->get());
		if (!map_info)
			return denied;

		constexpr Obstacle other{"other-version", "another version of it is loaded"};
		if (map_info->value_size != sizeof(vext_counter_table))
			return other;
		auto mapped = Mapping::create(sizeof(vext_counter_table), PROT_READ, MAP_SHARED,
					      map->get());
		if (!mapped)
			return {"denied", "its table cannot be mapped"};
		mapping = std::move(*mapped);
		if (table().version != VEXT_COUNTER_VERSION)
			return other;
		if (Mapping::create(page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, map->get()))
			return {"untrusted", "its table can be written"};

		for (size_t i = 0; i < links.size(); i++) {
			auto link = open_pin(link_paths[i]);
			if (!link)
				return denied;
			auto link_info = describe<bpf_link_info>(link->get());
			if (!link_info)
				return denied;
			// Root may have unloaded and loaded it between two pins.
			if (table().link_ids[i] != link_info->id)
				return {"untrusted", "its pins do not belong together"};
			links[i] = std::move(*link);
		}
		return {};
	}

	const vext_counter_table &table() const
	{
		return *static_cast<const vext_counter_table *>(mapping.addr());
	}

	// The table counts for as long as anyone has these open.
	std::array<Fd, VEXT_COUNTER_LINKS> links;
	Mapping mapping;
};

} // namespace vext::counter
