// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Keeps a signal handler that exits or forks from deadlocking on a lock that its own thread holds.
//
// A call that allocates, registers or waits defers signals, so no handler runs inside it. A hit has
// no time for that system call. So the locks that are taken without it are counted for each thread,
// and a call that finds the count above zero fails, and takes none.
#pragma once

#include <mutex>

#include <infiniband/verbs_ext_driver.h>

#include "util/thread.hpp"

namespace vext {

// No code of the program's may be called under it, not even the allocator.
class Mutex {
public:
	void lock()
	{
		ibv_ext_count_locks(1);
		mutex_.lock();
	}

	bool try_lock()
	{
		ibv_ext_count_locks(1);
		return keep_count_if(mutex_.try_lock());
	}

	bool try_lock_for(time_t seconds)
	{
		timespec deadline{};
		clock_gettime(CLOCK_REALTIME, &deadline);
		deadline.tv_sec += seconds;
		ibv_ext_count_locks(1);
		return keep_count_if(!pthread_mutex_timedlock(mutex_.native_handle(), &deadline));
	}

	void unlock()
	{
		mutex_.unlock();
		ibv_ext_count_locks(-1);
	}

private:
	static bool keep_count_if(bool locked)
	{
		if (!locked)
			ibv_ext_count_locks(-1);
		return locked;
	}

	std::mutex mutex_;
};

// At the start of a call: whether it comes from a signal handler that has interrupted the holder of
// a Mutex.
inline bool interrupted_a_lock()
{
	return ibv_ext_count_locks(0);
}

// Lets the holder of one Mutex call another extension, which would take it for such a handler.
class CallUnderLock {
public:
	CallUnderLock() { ibv_ext_count_locks(-1); }
	~CallUnderLock() { ibv_ext_count_locks(1); }

private:
	const DeferSignals defer_signals_;
};

} // namespace vext
