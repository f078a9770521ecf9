# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_test_program(test-notify channels.cpp)
target_link_libraries(test-notify PRIVATE vext-test-support)
vext_monitor_tests(notify test-notify)

vext_test_program(test-interval-tree interval_tree.cpp)
vext_native_test(interval-tree COMMAND test-interval-tree)
