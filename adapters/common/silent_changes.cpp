// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Tells the process's monitors of the calls that replace pages without a word from userfaultfd.
#include <sys/shm.h>
#include <sys/uio.h>

#include <atomic>
#include <span>

#include "libc.h"
#include "providers/mmu-notify/silent_changes.hpp"
#include "util/old_headers.hpp"

using namespace vext;

namespace {

// A process can have several copies of vext-mmu-notify.
constinit std::atomic<ChangeListener *> listeners{nullptr};

void report(uintptr_t start, size_t length)
{
	const uintptr_t top = -page_size();
	if (start >= top)
		return;
	const Range pages = Range{start, start + std::min(length, top - start)}.pages();
	for (const ChangeListener *each = listeners; each; each = each->next)
		each->changed(pages);
}

size_t size_of_segment(int id)
{
	shmid_ds segment{};
	return shmctl(id, IPC_STAT, &segment) ? SIZE_MAX : segment.shm_segsz;
}

} // namespace

void vext_listen_to_libc(ChangeListener *listener)
{
	listener->next = listeners;
	while (!listeners.compare_exchange_weak(listener->next, listener)) {
	}
}

// A call that fails may have done a part of its work.
void vext_report_silent_change(long number, const long *args, long result)
{
	const auto as_int = [&](int index) { return static_cast<int>(args[index]); };
	const KeepErrno keep_errno;
	if (number == SYS_shmat && as_int(2) & SHM_REMAP)
		report(result == -1 ? args[1] : result, size_of_segment(as_int(0)));
	if (number == SYS_madvise && as_int(2) == MADV_GUARD_INSTALL)
		report(args[0], args[1]);
	// With these results the kernel has read the list, and so we can.
	if (number == SYS_process_madvise && as_int(3) == MADV_GUARD_INSTALL &&
	    (result >= 0 || errno == ENOMEM))
		for (const iovec &range :
		     std::span(reinterpret_cast<const iovec *>(args[1]), args[2]))
			report(reinterpret_cast<uintptr_t>(range.iov_base), range.iov_len);
}
