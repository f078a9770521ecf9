// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// This process's mappings, as /proc shows them.
#pragma once

#include <functional>
#include <optional>

#include "util/maps_file.hpp"

namespace vext::mmu {

struct Vma {
	Range range;
	bool ordinary = false;		// private, and with no file but the executable
	std::optional<bool> accessible; // not PROT_NONE, if that is known
	bool huge = false;		// private anonymous hugetlb; find() sets it from Linux 6.11

	bool operator==(const Vma &) const = default;
};

// The program's own file. Truncating it raises no event, but resets the running program's data with
// or without us, so its private mappings are as good as anonymous ones.
struct Executable {
	// Empty if it is in memory, where the probe would take its mappings for shared ones.
	static Executable find();

	bool has(Range mapping, uint64_t its_inode) const
	{
		return segments.contains(mapping) && its_inode == inode;
	}

	Range segments;
	uint64_t inode = 0;
};

// An answer may be out of date as soon as it is given. It allocates nothing.
//
// /proc/self shows no mappings once the main thread has ended, and a thread's own folder lasts only
// as long as that thread. So we look through the reader's.
class ProcMaps {
public:
	// The calling thread's number in /proc, which gettid() is not in every PID namespace.
	static Result<int> this_thread();

	// It does not own fd, which is that thread's maps file in the caller's table, or -1.
	ProcMaps(int thread, int fd, const Executable &executable)
		: thread_(thread), fd_(fd), executable_(executable)
	{
	}

	// The mapping at an address. ENOENT if there is none. The time that this takes does not
	// depend on the number of mappings.
	Result<Vma> find(uintptr_t address) const;

	// Visits the mappings in order. 0 or an errno value.
	int each(const std::function<void(const Vma &)> &visit) const;

private:
	Result<Vma> query(uintptr_t address) const;
	Result<Vma> describe(Range mapping) const;
	Vma describe(const MapsLine &line) const;

	int thread_;
	int fd_;
	const Executable &executable_;
};

} // namespace vext::mmu
