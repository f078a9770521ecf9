// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A monitor outlives the program's threads.
#include <sys/syscall.h>

#include <thread>

#include "client.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

void require_caching(Client &client)
{
	const auto device = open_device().release(); // the client outlives this call
	for (int i = 0; i < 2; i++) {
		Buffer buffer;
		REQUIRE(client.fresh(*device, buffer) && client.keeps_a_pin());
		buffer.remap();
		REQUIRE(client.fresh(*device, buffer) && client.keeps_a_pin());
	}
}

// Runs body in a child whose main thread has ended.
void after_main(const std::function<Client *()> &before, const std::function<void(Client *)> &body)
{
	monitor();
	// ThreadSanitizer does not expect the raw exit, and pthread_exit would unwind into cmocka.
	skip_unless(!sanitized, "a build with no sanitizer");
	in_child([&] {
		std::thread([body, client = before()] {
			REQUIRE(eventually(
				[] { return std::ifstream("/proc/self/maps").peek() == EOF; }));
			body(client);
			_exit(0);
		}).detach();
		syscall(SYS_exit, 0);
	});
}

} // namespace

TEST(a_channel_works_after_main_has_left)
{
	after_main([] { return new Client; },
		   [](Client *client) {
			   require_caching(*client);
			   delete client;
		   });
}

TEST(the_first_channel_may_be_made_after_main_has_left_by_a_thread_that_then_ends)
{
	for (const bool can_query : {true, false})
		after_main([] { return nullptr; },
			   [can_query](Client *client) {
				   if (!can_query)
					   deny_ioctl(procmap_query, ENOTTY);
				   std::thread([&] { client = new Client; }).join();
				   require_caching(*client);
				   const Buffer left;
				   REQUIRE(client->watch(left.addr()));
				   delete client;
				   REQUIRE(!is_followed(left.addr()));
			   });
}
