// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A background thread runs where the job may, and not as its starter does.
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <filesystem>
#include <thread>

#include "sleeper.hpp"
#include "tests/support/cache.hpp"
#include "tests/support/kernel_files.hpp"

using namespace test;

namespace {

cpu_set_t cpus_of(pid_t thread)
{
	cpu_set_t cpus;
	REQUIRE(sched_getaffinity(thread, sizeof(cpus), &cpus) == 0);
	return cpus;
}

const cpu_set_t job_cpus = cpus_of(0);
const int job_nice = getpriority(PRIO_PROCESS, 0);

void bind_to_one_cpu()
{
	cpu_set_t one{};
	CPU_SET(sched_getcpu(), &one);
	REQUIRE(sched_setaffinity(0, sizeof(one), &one) == 0);
}

bool runs_with_job(pid_t thread)
{
	const cpu_set_t cpus = cpus_of(thread);
	return CPU_EQUAL(&cpus, &job_cpus) && sched_getscheduler(thread) == SCHED_OTHER &&
	       getpriority(PRIO_PROCESS, thread) == job_nice;
}

bool take_policy(int policy)
{
	const sched_param param{sched_get_priority_min(policy)};
	return sched_setscheduler(0, policy, &param) == 0;
}

// Only the guest is sure to allow that.
void need_real_time()
{
	need_root();
	bool allowed = false;
	std::thread([&] { allowed = take_policy(SCHED_FIFO); }).join();
	REQUIRE(allowed || !std::getenv("VEXT_GUEST"));
	skip_unless(allowed, "the right to real-time policies");
}

} // namespace

TEST(a_bound_starter_keeps_its_cpu_to_itself)
{
	const auto poller = [] {
		bind_to_one_cpu();
		REQUIRE(runs_with_job(Sleeper().id()));
		const cpu_set_t own = cpus_of(0);
		REQUIRE(CPU_COUNT(&own) == 1);
	};
	in_child(poller);
	in_child([&] { std::thread(poller).join(); });
}

TEST(a_starter_keeps_its_policy_to_itself)
{
	need_real_time();
	for (const int policy : {SCHED_FIFO, SCHED_RR, SCHED_BATCH, SCHED_IDLE})
		in_child([=] {
			bind_to_one_cpu();
			REQUIRE(take_policy(policy));
			REQUIRE(runs_with_job(Sleeper().id()) && sched_getscheduler(0) == policy);
		});
}

TEST(a_starter_keeps_its_nice_value_to_itself)
{
	need_real_time();
	in_child([] {
		REQUIRE(!setpriority(PRIO_PROCESS, 0, job_nice - 1));
		REQUIRE(runs_with_job(Sleeper().id()));
	});
}

TEST(a_deadline_thread_can_be_the_starter)
{
	need_real_time();
	in_child([] {
		const struct {
			uint32_t size = 48, policy = SCHED_DEADLINE;
			uint64_t flags = 0, nice_and_priority = 0;
			uint64_t runtime = 5'000'000, deadline = 10'000'000, period = 10'000'000;
		} attributes;
		REQUIRE(!syscall(SYS_sched_setattr, 0, &attributes, 0));
		REQUIRE(runs_with_job(Sleeper().id()) && sched_getscheduler(0) == SCHED_DEADLINE);
	});
}

TEST(a_late_load_from_a_bound_thread_finds_the_cpus_of_the_others)
{
	in_child([] { run_late_load("bound-worker"); });
	in_child([] { run_late_load("bound-main"); });
}

TEST(a_job_that_was_given_one_cpu_stays_on_it)
{
	in_child([] {
		bind_to_one_cpu();
		run_late_load("bound-worker");
	});
}

// Each unmap sleeps until the reader has run, which an ordinary thread never would.
TEST(real_time_pollers_do_not_starve_the_reader)
{
	admit_everything();
	need_real_time();
	monitor();
	in_child([] {
		Pins pins(open_io_uring());
		bind_to_one_cpu();
		REQUIRE(take_policy(SCHED_FIFO));
		Cache cache(pins);
		Buffer buffer;
		REQUIRE(cache.fresh(buffer));
		size_t ahead = 0;
		for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
			std::string name;
			std::ifstream(task.path() / "comm") >> name;
			const pid_t thread = std::stoi(task.path().filename());
			if (!name.starts_with("vext-"))
				continue;
			sched_param param{};
			REQUIRE(!sched_getparam(thread, &param));
			const bool is_ahead =
				param.sched_priority > sched_get_priority_min(SCHED_FIFO);
			ahead += is_ahead;
			REQUIRE(is_ahead || runs_with_job(thread));
			// From here on, as if the job had only the poller's CPU.
			const cpu_set_t one = cpus_of(0);
			REQUIRE(sched_setaffinity(thread, sizeof(one), &one) == 0);
		}
		REQUIRE(ahead == 1);
		const std::jthread poller([](const std::stop_token &stop) {
			while (!stop.stop_requested())
				sched_yield();
		});
		for (int i = 0; i < 50; i++) {
			REQUIRE(cache.fresh(buffer));
			buffer.remap();
		}
	});
}
