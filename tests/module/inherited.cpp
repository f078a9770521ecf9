// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What ownership.cpp executes: it has inherited the device as its standard input.
#include "foreign.hpp"

TEST(an_inherited_descriptor_is_refused)
{
	test::expect_refusal(test::Device(vext::Fd(STDIN_FILENO)));
}
