# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The coverage matrix, for vext and the tests.
add_library(vext-matrix STATIC EXCLUDE_FROM_ALL cell.cpp changes.cpp memory.cpp subjects.cpp)
target_link_libraries(vext-matrix PUBLIC ibverbs-ext PRIVATE vext-pins Threads::Threads)
target_include_directories(vext-matrix PUBLIC ${PROJECT_SOURCE_DIR})
