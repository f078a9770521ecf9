# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
cmake_minimum_required(VERSION 3.20)
project(verbs-ext VERSION 1.0.0 LANGUAGES C CXX
  DESCRIPTION "Third-party extensions for libibverbs, and a registration cache on them")

include(GNUInstallDirs)
include(cmake/Options.cmake)
include(cmake/Targets.cmake)

add_subdirectory(verbs-ext)
add_subdirectory(providers/mmu-notify)
add_subdirectory(providers/mr-cache)
add_subdirectory(kernel-uapi)

if(VEXT_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(VEXT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(VEXT_BUILD_PEER_MATRIX)
  add_subdirectory(bench/matrix)
endif()
if(VEXT_BUILD_BENCH)
  add_subdirectory(bench)
endif()
