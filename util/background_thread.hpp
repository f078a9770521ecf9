// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <chrono>
#include <csignal>
#include <functional>
#include <system_error>
#include <thread>

#include <infiniband/verbs_ext_driver.h>

#include "util/old_headers.hpp"
#include "util/tasks.hpp"

namespace vext {

// A thread from ibv_ext_start_thread(). This object must last until the body has returned.
class BackgroundThread {
public:
	// Throws std::system_error. flags: enum ibv_ext_thread_flags.
	BackgroundThread(const char *name, unsigned flags, std::function<void()> body)
		: body_(std::move(body))
	{
		if (const int error = ibv_ext_start_thread(name, flags, run, this))
			throw std::system_error(error, std::generic_category());
	}
	BackgroundThread(const BackgroundThread &) = delete;

	// Waits, once, for the body to return, and then for the thread to leave the process, which
	// unshare and setns depend on. That second wait is bounded: on its way out a thread calls
	// the program's allocator, whose lock the caller may hold.
	void wait()
	{
		using namespace std::chrono_literals;
		returned_.wait();
		const auto deadline = std::chrono::steady_clock::now() + 1s;
		while (task_exists(id_) && std::chrono::steady_clock::now() < deadline)
			std::this_thread::sleep_for(20us);
		// The kernel frees the ID and unlinks the thread under a lock that this call takes.
		sigset_t pending;
		sigpending(&pending);
	}

private:
	static void run(void *self)
	{
		auto &thread = *static_cast<BackgroundThread *>(self);
		thread.id_ = gettid();
		thread.body_();
		thread.returned_.post();
	}

	const std::function<void()> body_;
	pid_t id_ = 0;
	Event returned_;
};

} // namespace vext
