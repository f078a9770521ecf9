// Keeps polls away from the drivers that exit handlers are taking apart.
#pragma once

#include <chrono>
#include <cstdlib>
#include <mutex>
#include <shared_mutex>

#include "util/per_process.hpp"

namespace vext::cache {

// There is one for each process.
struct Exit {
	// Handlers run in reverse. So call this when a source's memory is first in use: its
	// vendor's handlers are in place by then, and will run after ours.
	void add_handler()
	{
		// A handler cannot be taken back, and a program may add one source over and over.
		if (handlers++ < 32)
			std::atexit(wait_for_polls);
	}

	// A poll may be waiting for a lock that the exiting thread holds, so it gets a second.
	static void wait_for_polls()
	{
		Exit *self = PerProcess<Exit>::peek();
		if (self && !self->has_begun.exchange(true))
			std::unique_lock(self->polling, std::chrono::system_clock::now() +
								std::chrono::seconds(1));
	}

	std::atomic<uint64_t> handlers{0};
	std::atomic<bool> has_begun{false};
	std::shared_timed_mutex polling;
};

} // namespace vext::cache
