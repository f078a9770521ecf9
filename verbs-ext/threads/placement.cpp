// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "placement.hpp"

#include <sched.h>

#include "util/old_headers.hpp"
#include "util/tasks.hpp"
#include "verbs-ext/guards.hpp"

namespace vext::ext {
namespace {

// One cpu_set_t holds 1,024 CPUs, and the kernel can be built for eight times as many.
using Cpus = std::array<cpu_set_t, 8>;

// Empty if the thread has gone.
Cpus cpus_of(pid_t thread)
{
	Cpus cpus{};
	sched_getaffinity(thread, sizeof(cpus), cpus.data());
	return cpus;
}

Cpus job_cpus;
int job_nice;

// Nothing records what a job was given, so we look as early as we can. At the start of a program
// there is one thread, which has not bound itself yet. After a late dlopen() the best estimate is
// every CPU that any thread may use.
[[gnu::constructor]] void look_at_job()
{
	const KeepErrno keep_errno;
	const auto add_cpus_of = [](pid_t thread) {
		const Cpus more = cpus_of(thread);
		CPU_OR_S(sizeof(Cpus), job_cpus.data(), job_cpus.data(), more.data());
	};
	job_nice = getpriority(PRIO_PROCESS, getpid());
	add_cpus_of(getpid());
	if (count_tasks() == 1U)
		return;
	add_cpus_of(gettid());
	TaskList tasks;
	while (const pid_t thread = tasks.next())
		if (!TaskStatus::of(thread)->io_worker)
			add_cpus_of(thread);
}

void give_job_cpus(pid_t thread)
{
	Cpus cpus = cpus_of(thread);
	if (CPU_EQUAL_S(sizeof(Cpus), cpus.data(), job_cpus.data()))
		return;
	if (sched_setaffinity(thread, sizeof(Cpus), job_cpus.data()) == 0 || errno != EINVAL)
		return;
	// The job's cpuset has moved to other CPUs altogether. The kernel cuts this down to those.
	std::memset(cpus.data(), 0xff, sizeof(Cpus));
	sched_setaffinity(thread, sizeof(Cpus), cpus.data());
}

} // namespace

// Each setting is changed only if it is wrong, as a service's seccomp filter may punish the calls.
void place_with_job(pid_t thread)
{
	// The policy comes first, so that a real-time thread never arrives on another's CPU.
	const sched_param no_priority{};
	if (sched_getscheduler(thread) != SCHED_OTHER)
		sched_setscheduler(thread, SCHED_OTHER, &no_priority);
	if (getpriority(PRIO_PROCESS, thread) != job_nice)
		setpriority(PRIO_PROCESS, thread, job_nice);
	give_job_cpus(thread);
}

AllowThreadCreation::AllowThreadCreation()
{
	constexpr uint64_t reset_on_fork = 1; // the kernel's SCHED_FLAG_RESET_ON_FORK

	// With the flag already set, the policy reads as another number.
	if (sched_getscheduler(0) != SCHED_DEADLINE ||
	    syscall(SYS_sched_getattr, 0, &before_, sizeof(before_), 0))
		return;
	Attributes wanted = before_;
	wanted.flags |= reset_on_fork;
	changed_ = syscall(SYS_sched_setattr, 0, &wanted, 0) == 0;
}

AllowThreadCreation::~AllowThreadCreation()
{
	if (changed_)
		syscall(SYS_sched_setattr, 0, &before_, 0);
}

} // namespace vext::ext
