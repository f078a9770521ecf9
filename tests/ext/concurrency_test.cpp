// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Look-ups from threads, constructors, inits and forked children.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <thread>

#include "fixture.hpp"

using namespace test;

namespace {

void on_threads(int count, const std::function<void(int)> &body)
{
	std::latch start(count);
	std::vector<std::jthread> threads(count);
	for (int i = 0; i < count; i++)
		threads[i] = std::jthread([&, i] {
			start.arrive_and_wait();
			body(i);
		});
}

bool have(const char *name)
{
	return ibv_have_ext_ops(nullptr, name);
}

void wait_for(const std::atomic<bool> &flag)
{
	REQUIRE(eventually([&] { return flag.load(); }));
}

} // namespace

FRESH_TEST(threads_that_race_for_first_use_all_get_the_winner)
{
	for (const char name : std::string("abcdefgh"))
		add_plugin(std::string("plugins/") + name + ".so");
	write_file("plugins/text.so", "text");
	on_threads(8, [](int) {
		const auto list = extensions();
		REQUIRE(list.size() == 1 && list[0].path == absolute("plugins/a.so"));
		REQUIRE(failures().size() == 1);
	});
}

FRESH_TEST(no_thread_gets_a_table_before_its_one_init_ends)
{
	static std::atomic<int> arrived;
	static int runs;
	link_in("test-slow", [] {
		REQUIRE(eventually([] { return arrived == 8; }));
		return runs++;
	});
	on_threads(8, [](int) {
		arrived++;
		REQUIRE(have("test-slow") && runs == 1);
	});
}

FRESH_TEST(registrations_that_race_are_all_kept)
{
	on_threads(4, [](int thread) {
		for (int i = 0; i < 50; i++) {
			const std::string name = "test-" + std::to_string(thread * 50 + i);
			const void *table = link_in(name.c_str());
			REQUIRE(ibv_get_ext_op(nullptr, name.c_str()) == table);
		}
	});
	REQUIRE(extensions().size() == 200);
}

FRESH_TEST(a_plugins_constructor_can_use_a_later_plugin)
{
	add_plugin("plugins/a.so");
	add_plugin("plugins/b.so");
	on_plugin_load = [](const std::string &file, ibv_ext_driver &driver) {
		if (file == "a.so")
			REQUIRE(served_by("plugins/b.so", "test-later") && failures().empty());
		else
			driver.name = "test-later";
		return true;
	};
	REQUIRE(served_by("plugins/a.so") && failures().empty());
}

FRESH_TEST(an_init_that_asks_for_its_own_name_gets_the_next_candidate)
{
	add_plugin("plugins/a.so");
	const void *wrapper =
		link_in(TEST_PLUGIN_OPS, [] { return served_by("plugins/a.so") ? 0 : EIO; });
	REQUIRE(ibv_get_ext_op(nullptr, TEST_PLUGIN_OPS) == wrapper);
}

FRESH_TEST(an_init_cycle_on_one_thread_is_refused)
{
	link_in("test-a", [] { return have("test-b") ? 0 : EIO; });
	link_in("test-b", [] { return unavailable("test-a", "waiting") ? 0 : EIO; });
	REQUIRE(have("test-a") && have("test-b"));
}

FRESH_TEST(an_init_cycle_across_threads_is_refused)
{
	static std::latch both_inside(2);
	static std::atomic<int> refused;
	static constexpr auto needs = [](const char *name) {
		both_inside.arrive_and_wait();
		refused += !have(name);
		return 0;
	};
	link_in("test-a", [] { return needs("test-b"); });
	link_in("test-b", [] { return needs("test-a"); });
	on_threads(2, [](int i) { REQUIRE(have(i ? "test-a" : "test-b")); });
	REQUIRE(refused >= 1);
}

FRESH_TEST(a_constructor_can_wait_for_an_init_that_calls_us)
{
	static std::atomic<bool> in_init;
	static std::atomic<bool> in_constructor;
	link_in("test-slow", [] {
		in_init = true;
		wait_for(in_constructor);
		link_in("test-late");
		return have("test-late") ? 0 : EIO;
	});
	add_plugin("own.so");
	on_plugin_load = [](auto &, auto &) {
		in_constructor = true;
		return have("test-slow");
	};
	const std::jthread starter([] { REQUIRE(have("test-slow")); });
	wait_for(in_init);
	REQUIRE(dlopen(absolute("own.so").c_str(), RTLD_NOW) && served_by("own.so"));
}

FRESH_TEST(a_child_does_not_wait_for_an_init_that_the_fork_left_behind)
{
	static const pid_t parent = getpid();
	static std::atomic<bool> in_init;
	static std::atomic<bool> forked;
	link_in("test-slow", [] {
		in_init = true;
		if (getpid() == parent)
			wait_for(forked);
		return 0;
	});
	const std::jthread starter([] { REQUIRE(have("test-slow")); });
	wait_for(in_init);
	const pid_t child = fork();
	if (child == 0)
		_exit(!have("test-slow"));
	forked = true;
	int status = -1;
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}
