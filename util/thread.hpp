// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include <csignal>
#include <initializer_list>

namespace vext {

// Blocks every signal on this thread for a scope.
class NoSignals {
public:
	NoSignals()
	{
		sigset_t all;
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &before_);
	}
	~NoSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
	NoSignals(const NoSignals &) = delete;
	NoSignals &operator=(const NoSignals &) = delete;

	const sigset_t &before() const { return before_; }

private:
	sigset_t before_{};
};

// Keeps handlers from running on this thread for a scope, but for those of its own faults, which
// would end the process if they were blocked. See mutex.hpp.
class DeferSignals {
public:
	DeferSignals()
	{
		sigset_t most;
		sigfillset(&most);
		for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
			sigdelset(&most, fault);
		pthread_sigmask(SIG_BLOCK, &most, &before_);
	}
	~DeferSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
	DeferSignals(const DeferSignals &) = delete;
	DeferSignals &operator=(const DeferSignals &) = delete;

private:
	sigset_t before_{};
};

// Puts off a cancellation of this thread: it would unwind through a C function, half way through.
class NoCancel {
public:
	NoCancel() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
	~NoCancel() { pthread_setcancelstate(before_, nullptr); }
	NoCancel(const NoCancel &) = delete;
	NoCancel &operator=(const NoCancel &) = delete;

private:
	int before_ = PTHREAD_CANCEL_ENABLE;
};

// Happens once. Unlike std::binary_semaphore, it may be destroyed as soon as wait() has returned.
class Event {
public:
	Event() { sem_init(&semaphore_, 0, 0); }
	Event(const Event &) = delete;

	void post() { sem_post(&semaphore_); }
	void wait()
	{
		while (sem_wait(&semaphore_)) {
		}
	}

private:
	sem_t semaphore_{};
};

} // namespace vext
