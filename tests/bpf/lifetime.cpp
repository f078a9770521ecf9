// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What hits cost behind the counter, and what a program may do around it.
#include <sys/syscall.h>

#include <filesystem>

#include "counted.hpp"

using namespace test;

namespace {

size_t count_bpf_descriptors()
{
	size_t count = 0;
	std::error_code ignored;
	for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd"))
		count += read_symlink(entry, ignored).string().starts_with("anon_inode:bpf");
	return count;
}

} // namespace

TEST(counter_spares_an_ordinary_users_hits_every_system_call)
{
	cache_ops(); // the build folder may be closed to other users
	in_child([] {
		become_unprivileged();
		Pins pins;
		Cache cache(pins);
		Buffer buffer(page);
		REQUIRE(calls_of_hits(cache, buffer) == 0);
		buffer.remap();
		REQUIRE(calls_of_hits(cache, buffer) == 0);
	});
}

TEST(counter_spares_the_clients_of_a_channel_too)
{
	const Channel channel;
	const auto ask = [&] {
		for (int i = 0; i < 10; i++)
			REQUIRE(!notify_ops().settle(channel) && !notify_ops().check(channel));
	};
	const auto settle = [&] {
		REQUIRE(eventually([&] {
			ask();
			return channel.is_settled();
		}));
	};
	assert_int_equal(count_system_calls(settle, ask), 0);
}

TEST(counter_can_be_turned_off)
{
	for (const char *value : {"off", "0"}) {
		const Setting setting("VEXT_BPF", value);
		Pins pins;
		Cache cache(pins);
		assert_false(Channel().is_counted());
		assert_int_equal(calls_of_hits(cache, Buffer(page)), 100);
	}
}

TEST(counter_is_left_alone_under_a_seccomp_filter_unless_asked_for)
{
	in_child([] {
		deny_system_calls({SYS_acct}, EPERM);
		REQUIRE(!Channel().is_counted());
		const Setting setting("VEXT_BPF", "on");
		REQUIRE(Channel().is_counted());
		deny_system_calls({SYS_bpf}, EPERM);
		REQUIRE(!Channel().is_counted());
	});
}

TEST(counter_leaves_the_program_no_descriptor_to_close_or_pass_on)
{
	const Channel channel;
	assert_true(channel.is_counted());
	assert_int_equal(count_bpf_descriptors(), 0);
}

TEST(counter_follows_a_forked_child_by_itself)
{
	Pins pins;
	Cache cache(pins);
	in_child([] {
		const Channel channel;
		const uint64_t before = channel.calls();
		const Buffer buffer(page);
		REQUIRE(channel.is_counted() && channel.calls() != before);
	});
	assert_int_equal(calls_of_hits(cache, Buffer(page)), 0);
}
