// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// This process's mappings, as /proc shows them.
#pragma once

#include <functional>
#include <optional>

#include "util/range.hpp"

namespace vext::mmu {

struct Vma {
	Range range;
	bool fileless = false; // private and without a file: probably anonymous, but not surely
	std::optional<bool> accessible; // not PROT_NONE, if that is known
	bool huge = false;		// private anonymous hugetlb; find() sets it from Linux 6.11

	bool operator==(const Vma &) const = default;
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
	ProcMaps(int thread, int fd) : thread_(thread), fd_(fd) {}

	// The mapping at an address. ENOENT if there is none. The time that this takes does not
	// depend on the number of mappings.
	Result<Vma> find(uintptr_t address) const;

	// Visits the mappings in order. 0 or an errno value.
	int each(const std::function<void(const Vma &)> &visit) const;

private:
	Result<Vma> query(uintptr_t address) const;
	Result<Vma> describe(Range mapping) const;

	int thread_;
	int fd_;
};

} // namespace vext::mmu
