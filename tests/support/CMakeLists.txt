# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
add_library(vext-test-harness STATIC harness.cpp)
target_link_libraries(vext-test-harness PUBLIC PkgConfig::CMOCKA)
