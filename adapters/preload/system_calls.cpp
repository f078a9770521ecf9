// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The system calls that would notice our idle MRs or our threads, or that our MRs must notice.
#include <linux/mempolicy.h>
#include <sched.h>

#include "adapters/common/libc.h"
#include "ours.hpp"

using namespace vext;
using namespace vext::preload;

namespace {

// Null unless there is something to do.
Adapter *adapter_with_caches()
{
	Adapter *adapter = PerProcess<Adapter>::peek();
	return adapter && adapter->has_caches() ? adapter : nullptr;
}

// Pinned pages cannot move to another NUMA node.
void unpin(Range range)
{
	ours([&](Adapter &adapter) {
		adapter.evict(range);
		return true;
	});
}

// Namespaces and capabilities belong to a thread. The kernel changes some only in a process that
// has no other, and glibc aborts if setgid succeeds for one and fails for another. So our threads
// end first, and the next registration starts new ones, which take after the program's.
void end_threads()
{
	after_releasing([](Adapter &adapter) { return adapter.dissolve_all(nullptr); },
			[] { return true; });
}

// Our own threads start with unshare(CLONE_FS).
bool changes_the_thread(long number, const long *args)
{
	return number == SYS_setns || number == SYS_capset ||
	       (number == SYS_unshare && static_cast<int>(args[0]) & ~CLONE_FS);
}

Result<Range> range_in(const long *args)
{
	return Range::checked(reinterpret_cast<void *>(args[0]), static_cast<size_t>(args[1]));
}

} // namespace

void vext_before_system_call(long number, const long *args)
{
	const Adapter *adapter = adapter_with_caches();
	if (!adapter || Inside::now)
		return;
	if (number == SYS_mbind && args[5] & (MPOL_MF_MOVE | MPOL_MF_MOVE_ALL)) {
		if (auto range = range_in(args))
			unpin(*range);
	} else if (number == SYS_migrate_pages || (number == SYS_move_pages && args[3])) {
		// With no list of nodes, move_pages only asks where the pages are.
		unpin(everything());
	} else if (changes_the_thread(number, args) && adapter->is_callers()) {
		end_threads();
	}
}

// A call that fails may have done a part of its work.
void vext_after_system_call(long number, const long *args)
{
	constexpr int both = PROT_READ | PROT_WRITE;
	if (number != SYS_pkey_mprotect && (number != SYS_mprotect || (args[2] & both) == both))
		return;
	Adapter *adapter = adapter_with_caches();
	if (auto range = range_in(args); adapter && range)
		adapter->protections().add(args[2] & PROT_GROWSDOWN ? everything() : *range);
}
