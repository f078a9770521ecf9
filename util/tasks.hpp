// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The threads and descriptors of this process, as the kernel has them. Nothing here allocates.
#pragma once

#include <dirent.h>

#include <array>
#include <functional>
#include <optional>

#include "util/kept_fd.hpp"

namespace vext {

// Whether this process has a thread with that ID. It needs no /proc.
inline bool task_exists(pid_t id)
{
	return syscall(SYS_tgkill, getpid(), id, 0) == 0 || errno != ESRCH;
}

// Whether that thread, or with 0 the caller, has the capability in effect. Empty if it has gone.
std::optional<bool> has_capability(int capability, pid_t thread = 0);

// Whether the main thread has a file open with this in its path. True if /proc cannot tell. There
// may be very many, so it calls meanwhile now and then.
bool may_have_open(std::string_view part_of_path, const std::function<void()> &meanwhile = {});

// Both are false if /proc cannot tell.
bool main_thread_is_alive();
bool main_thread_has_ended();

// The number of threads at one instant. A main thread that has ended still counts.
std::optional<size_t> count_tasks();

struct TaskStatus {
	// ENOENT or ESRCH if it has gone.
	static Result<TaskStatus> of(pid_t id);

	char state = 0;		 // as in ps(1)
	bool io_worker = false;	 // one that the kernel adds to a process for io_uring
	bool polls_ring = false; // such a one for SQPOLL, which leaves what may block to the others
};

// Whether this thread of the process is waiting in pthread_join() for the calling one.
bool is_joining_caller(pid_t id);

// Reads /proc/self/task. While threads come and go, it can miss some.
class TaskList {
public:
	// Or another folder of numbers, but for 0.
	explicit TaskList(const char *folder = "/proc/self/task");

	// 0 at the end of the list, or if it cannot be read.
	pid_t next();

private:
	Result<KeptFd> folder_;
	alignas(dirent64) std::array<char, 1024> entries_{};
	long filled_ = 0, offset_ = 0;
};

} // namespace vext
