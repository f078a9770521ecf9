// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "once.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "guards.hpp"
#include "util/thread.hpp"

namespace vext::ext {
namespace {

// The innermost body that this thread is in.
constinit thread_local Once *current = nullptr;

// Far longer than any real chain. It ends a walk that strays into a cycle among other threads,
// which one of them is about to break.
constexpr int longest_chain = 4096;

void futex(std::atomic<int32_t> &word, int operation, int32_t value)
{
	syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

} // namespace

bool Once::waits_for(const Once *other) const
{
	const Once *link = this;
	for (int i = 0; link && link != other && i < longest_chain; i++)
		link = link->needs_;
	return link == other;
}

bool Once::run(const std::function<void()> &body)
{
	Once *const caller = current;
	// Sequentially consistent: of the threads that close a cycle, the last sees all of it.
	if (caller)
		caller->needs_ = this;
	const bool cycle = caller && waits_for(caller);

	const int32_t process = getpid();
	for (int32_t state = state_; !cycle && state != finished; state = state_) {
		if (state == process) {
			futex(state_, FUTEX_WAIT_PRIVATE, state);
		} else if (state_.compare_exchange_strong(state, process)) {
			// Idle, or begun by a thread that a fork left behind.
			needs_ = nullptr;
			const NoCancel no_cancel;
			const ScopedValue scope(current, this);
			body();
			state_ = finished;
			futex(state_, FUTEX_WAKE_PRIVATE, INT_MAX);
		}
	}

	if (caller)
		caller->needs_ = nullptr;
	return !cycle;
}

} // namespace vext::ext
