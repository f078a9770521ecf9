// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The steps from nothing to a slot that can be trusted. The library takes them, and the commands
// take the same ones to tell why it would not.
#pragma once

#include "providers/mmu-notify/counter/pins.hpp"
#include "providers/mmu-notify/counter/slot.hpp"
#include "settings/settings.hpp"
#include "util/file.hpp"

namespace vext::counter {

// A filter that was written for the program may kill it for our bpf call, and nothing tells
// whether it would.
inline bool may_be_filtered()
{
	auto status = read_file("/proc/thread-self/status");
	return !status || status->find("\nSeccomp:\t2") != std::string::npos;
}

// Whether this process should try. It makes no bpf system call.
inline Obstacle check_setting()
{
	if (const uint64_t wanted = *settings::bpf.number(); wanted != settings::automatic)
		return wanted ? Obstacle{} : Obstacle{"off", "VEXT_BPF turns it off"};
	if (const Obstacle obstacle = look_at_pins())
		return obstacle;
	if (may_be_filtered())
		return {"seccomp", "a seccomp filter is in force, which might kill for a bpf call"};
	return {};
}

struct Counter : Pins {
	Obstacle open()
	{
		if (const Obstacle obstacle = Pins::open())
			return obstacle;
		slot = find_slot(table());
		if (!slot)
			return {"no-slot", "this process's slot could not be found"};
		if (!counts_mmap_and_mremap(slot))
			return {"failed", "it failed its self-test"};
		return {};
	}

	const __u64 *slot = nullptr;
};

} // namespace vext::counter
