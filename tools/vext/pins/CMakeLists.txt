# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Real pins, and ways to move bytes through them, for vext and the tests.
add_library(vext-pins STATIC EXCLUDE_FROM_ALL fixed_buffers.cpp loopback.cpp)
target_include_directories(vext-pins PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(vext-pins PUBLIC PkgConfig::IBVERBS)
