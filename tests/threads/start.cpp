// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a new background thread is like.
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <thread>

#include "sleeper.hpp"
#include "tests/support/buffer.hpp"
#include "tests/support/kernel_files.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

// It is larger than a small stack, out of which it has to come.
thread_local std::array<volatile char, mebibyte> large_tls;

void in_background(unsigned flags, const std::function<void()> &body)
{
	vext::BackgroundThread("vext-test", flags, body).wait();
}

size_t own_stack_size()
{
	pthread_attr_t attr;
	size_t size = 0;
	REQUIRE(!pthread_getattr_np(pthread_self(), &attr));
	REQUIRE(!pthread_attr_getstacksize(&attr, &size) && !pthread_attr_destroy(&attr));
	return size;
}

bool blocked(int number)
{
	sigset_t mask;
	return !pthread_sigmask(SIG_SETMASK, nullptr, &mask) && sigismember(&mask, number);
}

} // namespace

TEST(bad_arguments_are_refused)
{
	const auto body = [](void *) { std::abort(); };
	assert_int_equal(ibv_ext_start_thread(nullptr, 0, body, nullptr), EINVAL);
	assert_int_equal(ibv_ext_start_thread("vext-test", 0, nullptr, nullptr), EINVAL);
	assert_int_equal(ibv_ext_start_thread("vext-test", 1U << 31, body, nullptr), EINVAL);
}

TEST(it_is_named_when_the_call_returns)
{
	for (int i = 0; i < 20; i++) {
		REQUIRE(eventually([] { return count_library_threads() == 0; }));
		const Sleeper sleeper("vext-0123456789-and-more");
		assert_int_equal(count_library_threads(), 1);
		const std::string folder = "/proc/self/task/" + std::to_string(sleeper.id());
		assert_true(kernel::first_word(folder + "/comm") == "vext-0123456789");
	}
}

TEST(it_blocks_signals_and_the_starter_does_not)
{
	in_background(0,
		      [] { REQUIRE(blocked(SIGTERM) && blocked(SIGPIPE) && blocked(SIGRTMAX)); });
	assert_false(blocked(SIGTERM));
}

TEST(its_stack_is_small_unless_it_calls_the_program)
{
	size_t usual = 0;
	std::thread([&] { usual = own_stack_size(); }).join();
	in_background(IBV_EXT_THREAD_CALLS_PROGRAM, [&] { REQUIRE(own_stack_size() >= usual); });
	in_background(0, [] {
		std::array<volatile char, 200 << 10> frame{};
		large_tls.front() = frame.front();
		REQUIRE(sanitized || own_stack_size() < sizeof(large_tls) + mebibyte / 2);
	});
}

TEST(a_refused_thread_is_an_error)
{
	skip_unless(!sanitized, "a build with no sanitizer"); // they do not expect it
	in_child([] {
		deny_system_calls({SYS_clone, SYS_clone3}, EAGAIN);
		const auto body = [](void *) { std::abort(); };
		REQUIRE(ibv_ext_start_thread("vext-test", 0, body, nullptr) == EAGAIN);
		REQUIRE(!blocked(SIGTERM));
	});
}
