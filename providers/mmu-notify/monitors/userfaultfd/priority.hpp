// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Keeps the reader ahead of the program's real-time threads.
//
// Whoever unmaps sleeps until the reader has run, and an ordinary reader does not run while
// real-time threads poll. In a program that has none, the reader stays as it is: a service's
// seccomp filter may punish the call.
#pragma once

#include <sched.h>

#include <atomic>
#include <chrono>

#include "util/tasks.hpp"

namespace vext::mmu {

// Thread safe.
class Priority {
public:
	// Before any other call.
	void set_reader(pid_t reader) { reader_ = reader; }

	void keep_ahead_of_caller() { keep_ahead_of(0); }

	// It looks once a second at most.
	void keep_ahead_of_all()
	{
		const auto now = std::chrono::steady_clock::now();
		if (now < next_look_.load())
			return;
		next_look_ = now + std::chrono::seconds(1);
		TaskList tasks;
		// /proc may be of another PID namespace.
		while (const pid_t thread = tasks.next())
			if (thread != reader_ && task_exists(thread))
				keep_ahead_of(thread);
	}

private:
	void keep_ahead_of(pid_t thread)
	{
		sched_param theirs{}; // 0 unless it is real-time
		if (sched_getparam(thread, &theirs) || theirs.sched_priority <= highest_)
			return;
		// Of two threads that do this at once, the one that comes last sets the higher.
		for (int set = 0, wanted = raise_to(theirs.sched_priority); set != wanted;
		     set = std::exchange(wanted, highest_)) {
			// Where we may go no higher, it still gets its turn when they yield.
			const sched_param above{wanted + 1}, level{wanted};
			if (sched_setscheduler(reader_, SCHED_FIFO, &above))
				sched_setscheduler(reader_, SCHED_FIFO, &level);
		}
	}

	int raise_to(int priority)
	{
		int known = highest_;
		while (known < priority && !highest_.compare_exchange_weak(known, priority)) {
		}
		return std::max(known, priority);
	}

	pid_t reader_ = 0;
	std::atomic<int> highest_{0};
	std::atomic<std::chrono::steady_clock::time_point> next_look_{};
};

} // namespace vext::mmu
