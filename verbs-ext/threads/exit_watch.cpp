// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "exit_watch.hpp"

#include <chrono>
#include <cstdlib>
#include <thread>

#include <infiniband/verbs_ext_driver.h>

#include "census.hpp"
#include "launch.hpp"
#include "util/old_headers.hpp"
#include "util/per_process.hpp"
#include "util/tasks.hpp"
#include "verbs-ext/guards.hpp"

namespace vext::ext {
namespace {

using namespace std::chrono_literals;

// Guarded by the roster's lock.
struct Watch {
	size_t met = 0; // living threads that we have met, other than the main one
	bool running = false;
	sigset_t mask{}; // of the last such thread to end, or of the main one
};

// A thread that we have met has a value for this key. That of a counted one is the Watch.
pthread_key_t key;
int key_error;

// The process's ID while its main thread lives and has been met. It is kept apart from the Watch,
// so that a program which starts no thread of ours needs none.
std::atomic<pid_t> met_main{0};

bool knows_a_living_thread(const Watch &watch)
{
	return watch.met || met_main == getpid();
}

// True if the watcher is to end.
bool stand_down(Roster &roster, Watch &watch)
{
	const std::lock_guard guard(roster.lock);
	// Once the main thread has gone the watcher stays even if it is alone, as it could
	// otherwise be the last to end.
	const bool idle = roster.size() == 1 && !roster.any_leaving() && main_thread_is_alive();
	watch.running = !idle && !knows_a_living_thread(watch);
	return !watch.running;
}

// Our other threads run on meanwhile, as the exit handlers may need them.
[[noreturn]] void exit_as_the_program_would(Roster &roster, const Watch &watch)
{
	std::unique_lock guard(roster.lock);
	const sigset_t mask = watch.mask;
	guard.unlock();
	pthread_sigmask(SIG_SETMASK, &mask, nullptr);
	std::exit(0);
}

void watch_for_last_thread(void *)
{
	Roster &roster = *PerProcess<Roster>::peek();
	Watch &watch = *PerProcess<Watch>::peek();
	Census census(roster);
	// It looks often at first, since the thread that started it may well be the last.
	for (auto pause = 1ms; !stand_down(roster, watch);) {
		if (census.only_ours_are_left())
			exit_as_the_program_would(roster, watch);
		pause = std::min(2 * pause, main_thread_is_alive() ? 500ms : 100ms);
		std::this_thread::sleep_for(pause);
	}
}

int start_watcher()
{
	// With the default stack refused, as under a limit on locked memory, a small one is better
	// than a process that never ends.
	const char *name = "vext-exit";
	if (launch(name, shares_directories | IBV_EXT_THREAD_CALLS_PROGRAM, watch_for_last_thread,
		   nullptr) == 0)
		return 0;
	return launch(name, shares_directories, watch_for_last_thread, nullptr);
}

bool caller_is_being_joined()
{
	TaskList tasks;
	while (const pid_t thread = tasks.next())
		if (is_joining_caller(thread))
			return true;
	return false;
}

// The ending thread does the watcher's work, with its own signal mask, until a watcher can be
// started after all. It must give way to a thread that waits for its end.
void stand_in_for_watcher(Roster &roster, Watch &watch)
{
	const NoCancel no_cancel;
	const Enrolment enrolment(roster);
	Census census(roster);
	while (!stand_down(roster, watch)) {
		if (census.only_ours_are_left())
			std::exit(0);
		if (!start_watcher())
			return;
		if (caller_is_being_joined()) {
			ibv_ext_log(IBV_EXT_LOG_ERROR,
				    "cannot start the thread that ends the process");
			const std::lock_guard guard(roster.lock);
			watch.running = false;
			return;
		}
		std::this_thread::sleep_for(100ms);
	}
}

// Its destructor runs in the round after on_thread_end(), and so after the program's.
pthread_key_t stand_in_key;

void on_last_round(void *watch)
{
	stand_in_for_watcher(*PerProcess<Roster>::peek(), *static_cast<Watch *>(watch));
}

void on_thread_end(void *value)
{
	const NoSignals no_signals;
	const bool is_main = gettid() == getpid();
	if (is_main)
		met_main = 0;
	Watch *watch = PerProcess<Watch>::peek();
	if (!watch)
		return;
	Roster &roster = *PerProcess<Roster>::peek();

	std::unique_lock guard(roster.lock);
	if (!is_main && value == watch)
		watch->met--;
	watch->mask = no_signals.before();
	if (watch->running || knows_a_living_thread(*watch) ||
	    (roster.size() == 0 && !roster.any_leaving()))
		return;
	watch->running = true;
	guard.unlock();

	if (start_watcher() && pthread_setspecific(stand_in_key, watch)) {
		guard.lock();
		watch->running = false;
	}
}

int meet_main_thread()
{
	const int error = pthread_setspecific(key, &met_main);
	if (!error)
		met_main = getpid();
	return error;
}

// The thread that forked is the child's main thread, and keeps its value for the key.
void after_fork_in_child()
{
	met_main = pthread_getspecific(key) ? getpid() : 0;
}

[[gnu::constructor]] void meet_at_load()
{
	const KeepErrno keep_errno;
	// In each round the destructors run in the order of their keys.
	key_error = pthread_key_create(&stand_in_key, on_last_round);
	if (!key_error)
		key_error = pthread_key_create(&key, on_thread_end);
	if (key_error)
		return;
	pthread_atfork(nullptr, nullptr, after_fork_in_child);
	if (gettid() == getpid())
		meet_main_thread();
}

} // namespace

int meet_calling_thread()
{
	if (key_error)
		return key_error;
	// In this order, so that whoever finds a Watch finds a Roster too.
	Roster &roster = PerProcess<Roster>::get();
	Watch &watch = PerProcess<Watch>::get();
	if (gettid() == getpid())
		return meet_main_thread();
	if (pthread_getspecific(key) == &watch)
		return 0;

	std::unique_lock guard(roster.lock);
	if (roster.has(gettid()))
		return 0;
	guard.unlock(); // setting a key may allocate
	if (const int error = pthread_setspecific(key, &watch))
		return error;
	guard.lock();
	watch.met++;
	return 0;
}

} // namespace vext::ext
