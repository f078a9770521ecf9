// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The thread that makes dead pins go away when the program makes no call. It sleeps in poll until
// there is work, and then waits a moment, so that one round serves a burst of unmaps.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "util/fd.hpp"

namespace vext::cache {

class Reaper {
public:
	// Calls reap soon after events_fd becomes readable or wake() is called.
	Reaper(Doorbell bell, int events_fd, std::function<void()> reap);
	~Reaper();

	// Takes no lock.
	void wake();

private:
	void run();

	const Doorbell bell_;
	const int events_fd_;
	const std::function<void()> reap_;
	std::atomic<bool> due_{false};

	std::mutex lock_; // guards stop_
	std::condition_variable stopping_;
	bool stop_ = false;
	std::thread thread_;
};

} // namespace vext::cache
