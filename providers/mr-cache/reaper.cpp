// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reaper.hpp"

#include <poll.h>

#include <array>

#include "util/thread.hpp"

namespace vext::cache {

Reaper::Reaper(Doorbell bell, Duty reap, Duty report)
	: bell_(std::move(bell)), reap_(std::move(reap)), report_(std::move(report)),
	  thread_(start_quiet_thread("vext-reaper", [this] { run(); }))
{
}

void Reaper::stop()
{
	{
		const std::lock_guard guard(lock_);
		stop_ = true;
	}
	stopping_.notify_one();
	bell_.ring();
	if (thread_.joinable())
		thread_.join();
}

void Reaper::wake()
{
	if (!due_.exchange(true))
		bell_.ring();
}

void Reaper::run()
{
	constexpr std::chrono::milliseconds pause{10};

	for (;;) {
		std::array<pollfd, 3> fds{
			{{bell_.fd(), POLLIN, 0}, {reap_.fd, POLLIN, 0}, {report_.fd, POLLIN, 0}}};
		poll(fds.data(), fds.size(), -1);
		// In this order: a wake() after the clear either rings, or comes before the reap.
		bell_.clear();
		due_ = true;
		{
			std::unique_lock guard(lock_);
			if (stopping_.wait_for(guard, pause, [this] { return stop_; }))
				return;
		}
		due_ = false;
		reap_.call();
		if (fds.back().revents & POLLIN)
			report_.call();
	}
}

} // namespace vext::cache
