// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A plain verbs program that registers each message, and checks the bytes that the device moves.
// It remaps behind libc's back, and forks a child that registers nothing.
#include <sys/syscall.h>

#include <cstring>

#include "tests/support/buffer.hpp"
#include "tests/support/device.hpp"
#include "tests/support/harness.hpp"

using namespace test;

TEST(messages_stay_fresh_across_remaps)
{
	const auto device = open_verbs();
	Buffer buffer(2 * page);
	for (uint64_t message = 1; message <= 4000; message++) {
		if (message % 1000 == 500) {
			assert_int_equal(syscall(SYS_munmap, buffer.addr(), buffer.length()), 0);
			buffer.map();
		}
		char *start = buffer.addr(message % 2) + message % 1000;
		const size_t length = sizeof(message) + message % 300;
		std::memcpy(start, &message, sizeof(message));
		ibv_mr *mr = ibv_reg_mr(device->pd(), start, length, IBV_ACCESS_LOCAL_WRITE);
		assert_true(mr && mr->addr == start && mr->length == length);
		// Emulated transfers are slow. These include both pages just after each remap.
		if (message % 50 < 2) {
			uint64_t arrived = 0;
			assert_true(device->read(mr->lkey, start, sizeof(arrived), &arrived));
			assert_int_equal(arrived, message);
		}
		assert_int_equal(ibv_dereg_mr(mr), 0);
	}

	const pid_t child = fork();
	if (!child)
		std::exit(0);
	expect_success(child);
}
