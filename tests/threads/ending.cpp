// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A process whose main thread calls pthread_exit() ends with its last thread, as without ours.
#include <liburing.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "sleeper.hpp"
#include "tests/support/cache.hpp"
#include "tests/support/process.hpp"

using namespace test;
using namespace std::chrono_literals;

// ThreadSanitizer has a thread of its own, which keeps such a process alive.
#ifndef __SANITIZE_THREAD__

namespace {

// The child's output. Only exit() flushes it.
FILE *output;

void say(const char *words)
{
	REQUIRE(std::fputs(words, output) >= 0);
}

void say_goodbye()
{
	static volatile sig_atomic_t delivered = 0;
	std::signal(SIGUSR1, [](int) { delivered = 1; });
	REQUIRE(raise(SIGUSR1) == 0);
	say(delivered ? "goodbye" : "deaf");
}

// Runs main in a child, whose main thread then leaves. The child must say this much and exit with
// 0.
void expect_ending(const std::string &words, const std::function<void()> &main)
{
	std::fflush(nullptr);
	output = fdopen(memfd_create("output", 0), "w+");
	assert_non_null(output);
	const pid_t child = fork();
	assert_true(child >= 0);
	if (child == 0) {
		// A sanitizer's checks at exit do not work once the main thread has gone.
		if (sanitized)
			REQUIRE(!std::atexit([] { _exit(std::fflush(output)); }));
		REQUIRE(!std::atexit(say_goodbye));
		main();
		pthread_exit(nullptr);
	}
	int status = -1;
	if (!eventually([&] { return waitpid(child, &status, WNOHANG) == child; }))
		kill(child, SIGKILL);
	assert_int_equal(status, 0);

	std::array<char, 100> said{};
	rewind(output);
	REQUIRE(std::fread(said.data(), 1, said.size() - 1, output) > 0 && !std::fclose(output));
	assert_string_equal(said.data(), (words + "goodbye").c_str());
}

// Runs body on a thread that the library has not met, once the watcher has had a look at it.
void later(const std::function<void()> &body)
{
	std::thread([body] {
		std::this_thread::sleep_for(50ms);
		body();
	}).detach();
}

void relay(int legs)
{
	if (legs)
		std::thread(relay, legs - 1).detach();
	else
		say("relayed ");
}

} // namespace

TEST(the_process_ends_with_its_main_thread)
{
	expect_ending("", start_endless_thread);
}

TEST(it_waits_for_a_thread_that_we_have_not_met)
{
	expect_ending("worked ", [] {
		start_endless_thread();
		later([] {
			pthread_setname_np(pthread_self(), "vext-endless");
			std::this_thread::sleep_for(150ms);
			say("worked ");
		});
	});
}

TEST(it_waits_for_threads_that_hand_over_to_each_other)
{
	expect_ending("relayed ", [] {
		start_endless_thread();
		relay(static_cast<int>(operations(5000)));
	});
}

TEST(the_first_of_our_threads_may_start_after_main_has_left)
{
	expect_ending("", [] { later(start_endless_thread); });
}

TEST(one_of_our_threads_may_start_another)
{
	expect_ending("",
		      [] { vext::BackgroundThread("vext-test", 0, start_endless_thread).wait(); });
}

TEST(exit_never_runs_on_a_thread_of_ours_that_is_slow_to_end)
{
	static const auto start_and_wait = [] {
		vext::BackgroundThread("vext-test", 0, [] {
			pthread_key_t key{};
			REQUIRE(!pthread_key_create(&key, [](void *) { usleep(50'000); }));
			REQUIRE(!pthread_setspecific(key, &output));
		}).wait();
	};
	expect_ending("", start_and_wait);
	expect_ending("", [] { later(start_and_wait); });
}

TEST(our_threads_may_end_while_the_watcher_runs)
{
	expect_ending("", [] { later([sleeper = new Sleeper] { delete sleeper; }); });
}

TEST(a_signal_that_the_program_blocks_stays_blocked)
{
	expect_ending("", [] {
		sigset_t one;
		sigemptyset(&one);
		sigaddset(&one, SIGUSR2);
		REQUIRE(!pthread_sigmask(SIG_BLOCK, &one, nullptr) && !kill(getpid(), SIGUSR2));
		start_endless_thread();
	});
}

TEST(the_kernels_threads_for_io_uring_do_not_count)
{
	expect_ending("", [] {
		static io_uring ring;
		REQUIRE(io_uring_queue_init(1, &ring, IORING_SETUP_SQPOLL) == 0);
		start_endless_thread();
	});
}

TEST(it_ends_with_no_descriptor_to_spare)
{
	skip_unless(!sanitized, "a build with no sanitizer"); // UBSan needs a pipe
	expect_ending("worked ", [] {
		// The first pthread_exit() loads a library.
		std::thread([] { pthread_exit(nullptr); }).join();
		start_endless_thread();
		const rlimit none{};
		REQUIRE(setrlimit(RLIMIT_NOFILE, &none) == 0);
		later([] { say("worked "); });
	});
}

TEST(it_ends_when_no_thread_can_be_made)
{
	skip_unless(!sanitized, "a build with no sanitizer");
	expect_ending("worked ", [] {
		start_endless_thread();
		later([] { say("worked "); });
		deny_system_calls({SYS_clone, SYS_clone3}, EAGAIN);
	});
}

TEST(it_ends_without_proc)
{
	skip_unless(!sanitized, "a build with no sanitizer");
	need_root();
	expect_ending("worked ", [] {
		std::thread([] { pthread_exit(nullptr); }).join();
		REQUIRE(chroot("/dev") == 0);
		start_endless_thread();
		later([] { say("worked "); });
	});
}

TEST(a_child_does_not_count_its_parents_threads)
{
	const auto fork_beside_a_thread = [] {
		// Not on the stack, which the child unwinds.
		const auto *sleeper = new Sleeper;
		expect_ending("", start_endless_thread);
		delete sleeper;
	};
	// Their allocators can stay locked in the child of a threaded process.
	skip_unless(!sanitized, "a build with no sanitizer");
	fork_beside_a_thread();
	std::thread(fork_beside_a_thread).join();
}

TEST(it_ends_when_the_thread_that_loaded_us_has_long_gone)
{
	skip_unless(!sanitized, "a build with no sanitizer");
	in_child([] { run_late_load("main-leaves"); });
}

TEST(no_watcher_runs_while_a_thread_that_we_have_met_lives)
{
	in_child([] {
		std::thread(start_endless_thread).join();
		REQUIRE(count_library_threads() == 1);
	});
}

TEST(exit_handlers_can_unmap_and_use_and_close_a_cache)
{
	monitor();
	expect_ending("closed ", [] {
		static Pins pins(open_io_uring());
		static Cache cache(pins);
		static Buffer buffer;
		REQUIRE(cache.fresh(buffer));
		REQUIRE(!std::atexit([] {
			buffer.remap();
			REQUIRE(eventually([] { return pins.live() == 0; }));
			REQUIRE(cache.fresh(buffer) && cache.close() == 0);
			say("closed ");
		}));
	});
}

#endif
