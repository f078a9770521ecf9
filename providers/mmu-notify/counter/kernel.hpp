// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Whether the running kernel can have the counter, as far as can be told without loading it.
#pragma once

#include "providers/mmu-notify/counter/pins.hpp"
#include "util/file.hpp"
#include "util/text.hpp"

namespace vext::counter {

struct KernelSupport {
	static KernelSupport examine()
	{
		constexpr const char *rebuild =
			"boot a kernel with CONFIG_BPF_LSM and CONFIG_DEBUG_INFO_BTF, or use the module";
		auto types = read_file("/sys/kernel/btf/vmlinux");
		if (!types && types.error().code == ENOENT && !access("/sys/kernel", F_OK))
			return {{"no-btf", "this kernel has no BTF"}, rebuild};
		if (types && types->find("bpf_lsm_mmap_addr") == std::string::npos)
			return {{"no-bpf-lsm", "this kernel was built without the BPF LSM"},
				rebuild};
		// The change that stopped the kernel from skipping LSM programs brought this name.
		if (types && types->find("__bpf_prog_enter_recur") == std::string::npos)
			return {{"skips-programs",
				 "this kernel skips LSM programs that are preempted"},
				"boot Linux 6.1.54 or later, or use the module"};
		if (const Obstacle obstacle = check_who_may_load_programs())
			return {obstacle, forbid_programs};

		auto modules = read_file("/sys/kernel/security/lsm");
		if (!modules)
			return {};
		for (std::string_view rest = trim(*modules); !rest.empty();)
			if (take_field(rest, ',') == "bpf")
				return {{}, {}, static_cast<bool>(types)};
		return {{"bpf-lsm-off", "this kernel's BPF LSM is not turned on"},
			"boot with lsm=" + std::string(trim(*modules)) +
				",bpf on the kernel's command line"};
	}

	Obstacle obstacle;
	std::string remedy;
	bool certain = false; // with no obstacle: everything could be looked at
};

} // namespace vext::counter
