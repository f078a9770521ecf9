// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The public calls for background threads.
#include <infiniband/verbs_ext_driver.h>

#include "exit_watch.hpp"
#include "launch.hpp"
#include "roster.hpp"
#include "util/abi.hpp"
#include "util/per_process.hpp"
#include "util/thread.hpp"
#include "verbs-ext/guards.hpp"

using namespace vext;
using namespace vext::ext;

int ibv_ext_start_thread(const char *name, unsigned flags, void (*body)(void *), void *arg)
{
	if (!name || !body || flags & ~unsigned{IBV_EXT_THREAD_CALLS_PROGRAM})
		return EINVAL;
	const KeepErrno keep_errno;
	const NoCancel no_cancel;
	return int_call([&] {
		const int error = meet_calling_thread();
		return error ? error : launch(name, flags, body, arg);
	});
}

int ibv_ext_is_own_thread(int id)
{
	Roster *roster = PerProcess<Roster>::peek();
	if (!roster)
		return false;
	const DeferSignals defer_signals;
	const std::lock_guard guard(roster->lock);
	return roster->has(id);
}
