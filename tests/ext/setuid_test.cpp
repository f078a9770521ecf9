// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <unistd.h>

#include "fixture.hpp"

using namespace test;

FRESH_TEST(a_set_uid_program_ignores_the_variables)
{
	test::need_root();
	add_plugin("plugins/a.so");
	setenv("IBV_EXT_PATH", absolute("plugins").c_str(), 1);
	setenv("VEXT_LOG", "debug", 1);
	const std::string ordinary = probe(LIBRARY_FILE);
	REQUIRE(ordinary.starts_with("vext: ") && ordinary.ends_with("/plugins/a.so\n"));

	// The IDs that a set-uid root program has, without leaving such a file about.
	const auto as_set_uid = [] { REQUIRE(setresuid(65534, 0, 0) == 0); };
	REQUIRE(probe(LIBRARY_FILE, as_set_uid) == "none\n");
}
