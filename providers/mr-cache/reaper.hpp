// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The thread that makes dead pins go away when the program makes no call. It sleeps in poll until
// there is work, and then waits a moment, so that one round serves a burst of unmaps. It also
// answers requests for statistics, which that wait keeps from hogging the cache's lock.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "util/fd.hpp"

namespace vext::cache {

class Reaper {
public:
	// What to call soon after fd becomes readable. fd may be -1.
	struct Duty {
		int fd;
		std::function<void()> call;
	};

	// reap is called in every round, and so after wake() too.
	Reaper(Doorbell bell, Duty reap, Duty report);
	~Reaper() { stop(); }

	// Waits for the thread to end.
	void stop();

	// Takes no lock.
	void wake();

private:
	void run();

	const Doorbell bell_;
	const Duty reap_, report_;
	std::atomic<bool> due_{false};

	std::mutex lock_; // guards stop_
	std::condition_variable stopping_;
	bool stop_ = false;
	std::thread thread_;
};

} // namespace vext::cache
