// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// With ibv_fork_init(), libibverbs counts registered pages by address, keeps them from children,
// and assumes that they are deregistered before they are unmapped. So nothing may be cached then.
//
// It is hard to find out whether that tracking is on:
// - ibv_is_fork_initialized() first asks the kernel, and says IBV_FORK_UNNEEDED if that copies
//   pinned pages at a fork. Yet rdma-core 35 to 50 tracks all the same when it is told to.
// - ibv_fork_init() turns tracking on, unless it is too late.
// - ibv_dontfork_range() makes it too late, so that the program's ibv_fork_init() would fail. And
//   if it fails itself, it spoils the counts of other pages.
#pragma once

#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <atomic>
#include <optional>

#include "util/mapping.hpp"
#include "util/thread.hpp"
#include "util/verbs.hpp"

extern "C" {
// glibc's other name for clone(). Sanitizers take a call of clone() for a fork.
int __clone(int (*body)(void *), void *stack, int flags, void *arg, ...);
}

namespace vext {
namespace fork_tracking {

// What ibv_is_fork_initialized() gives, which the headers of rdma-core 33 lack.
constexpr int enabled = 1, unneeded = 2;

// When libibverbs cannot reach the kernel, it reports its own state. So ask it from a process that
// may open no socket. Like that of posix_spawn(), the process borrows our memory while the caller
// sleeps, so nothing is copied. It sends no SIGCHLD, and the program's wait() does not see it.
// At its end the kernel's accounting sums up the mappings, which takes about 50 ns for each.
inline std::optional<bool> ask_without_kernel()
{
	enum Answer {
		unknown,
		off,
		on
	};
	const auto ask = [](void *) -> int {
		const rlimit no_files{};
		if (setrlimit(RLIMIT_NOFILE, &no_files))
			return unknown;
		const int status = verbs().is_fork_initialized();
		return status == unneeded ? unknown : status == enabled ? on : off;
	};

	auto stack = Mapping::create(size_t{128} << 10);
	if (!stack)
		return {};
	const NoSignals no_signals;
	const pid_t child = __clone(ask, reinterpret_cast<void *>(stack->range().end),
				    CLONE_VM | CLONE_VFORK, nullptr);
	if (child < 0)
		return {};
	int status = 0;
	while (waitpid(child, &status, __WCLONE) < 0 && errno == EINTR) {
	}
	if (!WIFEXITED(status) || WEXITSTATUS(status) == unknown)
		return {};
	return WEXITSTATUS(status) == on;
}

// The last resort, as it makes it too late for ibv_fork_init(). If libibverbs keeps a page from
// children, that splits the page's mapping, and mremap() refuses a range that spans two.
inline std::optional<bool> try_on_a_page()
{
	const size_t page = page_size();
	auto pages = Mapping::create(3 * page);
	if (!pages)
		return {};
	void *middle = static_cast<char *>(pages->addr()) + page;
	if (verbs().dontfork_range(middle, page))
		return true;
	// The third page is in the way, so this fails in either case.
	const int error = mremap(pages->addr(), 2 * page, 3 * page, 0) == MAP_FAILED ? errno : 0;
	verbs().dofork_range(middle, page);
	if (error != EFAULT && error != ENOMEM)
		return {};
	return error == EFAULT;
}

inline std::optional<bool> probe()
{
	const NoCancel no_cancel;
	if (!verbs().is_fork_initialized)
		return try_on_a_page();
	if (const int status = verbs().is_fork_initialized(); status != unneeded)
		return status == enabled;
	if (const auto answer = ask_without_kernel())
		return answer;
	return try_on_a_page();
}

// Tracking cannot be turned on without a change to one of libibverbs' variables, and so to this
// value. Other threads may be writing them, which at worst costs another probe.
__attribute__((no_sanitize("thread"))) inline uint64_t checksum_of(Range variables)
{
	uint64_t sum = 1;
	for (uintptr_t at = variables.start & ~uintptr_t{7}; at < variables.end; at += 8)
		sum = (sum ^ *reinterpret_cast<const volatile uint64_t *>(at)) * 0x9e3779b97f4a7c15;
	return sum;
}

} // namespace fork_tracking

// Ask after each registration: "off" can change until libibverbs has made one. The first call takes
// some system calls, and later ones none while libibverbs' state stays the same. When in doubt it
// says true. It may allocate and unmap, so call it under none of our locks.
inline bool fork_tracking_is_on()
{
	// Relaxed: they guard no other data. A forked child inherits them with libibverbs' state.
	static constinit std::atomic<bool> seen_on{false};
	static constinit std::atomic<uint64_t> off_at_checksum{0};

	if (seen_on.load(std::memory_order_relaxed))
		return true;
	const Verbs *loaded = loaded_verbs();
	if (!loaded)
		return false;
	const uint64_t checksum = fork_tracking::checksum_of(loaded->variables);
	if (checksum == off_at_checksum.load(std::memory_order_relaxed))
		return false;

	const auto on = fork_tracking::probe();
	if (on == true)
		seen_on.store(true, std::memory_order_relaxed);
	else if (on == false)
		off_at_checksum.store(checksum, std::memory_order_relaxed);
	return on.value_or(true);
}

} // namespace vext
