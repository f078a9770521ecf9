# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
cmake_minimum_required(VERSION 3.18)
project(verbs-ext VERSION 1.2.0 LANGUAGES C CXX
  DESCRIPTION "Third-party extensions for libibverbs, and a registration cache on them")

# A project that includes ours may want its own libraries static, and gets ours shared.
if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR AND DEFINED BUILD_SHARED_LIBS AND NOT BUILD_SHARED_LIBS)
  message(FATAL_ERROR "BUILD_SHARED_LIBS=OFF cannot work: the extensions are plugins, which share "
    "one libibverbs-ext with everything else in the process. docs/install.md says how to ship "
    "them with a program.")
endif()

include(GNUInstallDirs)
include(cmake/Options.cmake)
include(cmake/Targets.cmake)
include(cmake/ManPages.cmake)

add_subdirectory(settings)
add_subdirectory(verbs-ext)
add_subdirectory(providers/mmu-notify)
add_subdirectory(providers/mr-cache)
add_subdirectory(providers/cuda-memory)
add_subdirectory(providers/sa-notice)
add_subdirectory(kernel-uapi)
include(cmake/Package.cmake)

if(VEXT_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(VEXT_BUILD_ADAPTERS)
  add_subdirectory(adapters)
endif()
# The tests link these two parts of the vext command, also when it is not built.
if(VEXT_BUILD_TOOL OR VEXT_BUILD_TESTS)
  add_subdirectory(tools/vext/pins)
  add_subdirectory(tools/vext/matrix)
endif()
add_subdirectory(tools)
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
