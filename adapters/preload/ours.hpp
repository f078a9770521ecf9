// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How a call of the program's enters the adapter.
#pragma once

#include <chrono>
#include <thread>

#include "adapter.hpp"
#include "inside.hpp"
#include "util/per_process.hpp"

namespace vext::preload {

// Runs our part of a call, and keeps errno. False if body says so or fails, or cannot run because
// the call comes from a signal handler. This is for a hit: body must defer signals before it
// allocates or waits.
template <typename Body> bool ours_quickly(Body &&body)
{
	if (interrupted_a_lock())
		return false;
	const NoCancel no_cancel;
	const KeepErrno keep_errno;
	const Inside inside;
	bool result = false;
	int_call([&] {
		result = body(PerProcess<Adapter>::get());
		return 0;
	});
	return result;
}

template <typename Body> bool ours(Body &&body)
{
	const DeferSignals defer_signals;
	return ours_quickly(body);
}

// Releases idle MRs and then makes a call that they would be in the way of, which says whether they
// still may be. The reaper may be in the middle of deregistering one, and may need an allocator's
// lock that this thread holds. So the call is tried again only for a while.
template <typename Release, typename Call>
void after_releasing(Release &&release, Call &&was_blocked)
{
	using namespace std::chrono_literals;
	const int saved = errno;
	for (const auto deadline = std::chrono::steady_clock::now() + 2s;;) {
		const bool some_left = ours([&](Adapter &adapter) { return !release(adapter); });
		errno = saved;
		if (!was_blocked() || !some_left || std::chrono::steady_clock::now() > deadline)
			return;
		const NoCancel no_cancel;
		const KeepErrno keep_errno;
		std::this_thread::sleep_for(1ms);
	}
}

} // namespace vext::preload
