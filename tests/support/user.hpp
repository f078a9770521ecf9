// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Tests that are started as root run as a user that no other test is, since io_uring counts pinned
// pages by user. Started by anyone else, they stay who they are.
#pragma once

namespace test {

// The user may read any file, because the build may be in root's home, and may lock as much memory
// as root can allow.
void act_as_user();
// False if the tests were not started as root.
bool act_as_root();

// Gives up root for good, and every file that the user may not read.
void become_unprivileged();

} // namespace test
