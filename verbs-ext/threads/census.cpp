// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "census.hpp"

#include <dlfcn.h>

#include "util/tasks.hpp"

namespace vext::ext {

// From 2.34 on, glibc exports its count of threads for debuggers. It is no public interface, so we
// read it only where there is no /proc, as after chroot().
Census::Census(Roster &roster)
	: roster_(roster),
	  glibc_count_(static_cast<const unsigned *>(dlsym(RTLD_DEFAULT, "__nptl_nthreads")))
{
}

bool Census::only_ours_are_left()
{
	// It keeps the roster as it is, and so every thread on it alive.
	const std::lock_guard guard(roster_.lock);
	if (!count_tasks())
		return glibc_count_ &&
		       __atomic_load_n(glibc_count_, __ATOMIC_RELAXED) == roster_.size();
	const bool main_is_ours = roster_.has(getpid());
	if (!main_is_ours && !main_thread_has_ended())
		return false;

	// The count decides, because a list can miss a thread that is handing over to a new one.
	const size_t ours_and_main = roster_.size() + !main_is_ours;
	if (count_tasks() == ours_and_main)
		return true;
	if (witness_ && task_exists(witness_) && !roster_.has(witness_))
		return false;

	// The others may all be io_uring's, which keep no process alive. They explain the count
	// only if the same ones were there before it and after it.
	const Workers workers = look_for_witness();
	return !witness_ && count_tasks() == ours_and_main + workers.count &&
	       look_for_witness() == workers && !witness_;
}

// Sets witness_, or clears it and gives all of io_uring's threads.
Census::Workers Census::look_for_witness()
{
	Workers workers;
	TaskList tasks;
	while ((witness_ = tasks.next())) {
		if (witness_ == getpid() || roster_.has(witness_))
			continue;
		if (!TaskStatus::of(witness_)->io_worker)
			break;
		workers.count++;
		workers.sum_of_ids += static_cast<size_t>(witness_);
	}
	return workers;
}

} // namespace vext::ext
