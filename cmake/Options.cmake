# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# What can be chosen at configure time, and the compiler settings that follow from it.

set(VEXT_BUILD_TESTS OFF)
set(vext_top_level OFF)
if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(vext_top_level ON)
  option(BUILD_TESTING "Build the tests" ON)
  set(VEXT_BUILD_TESTS ${BUILD_TESTING})
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The type of build" FORCE)
  endif()
endif()

# Inside another project, only the library and its plugins are built unless it asks for more.
set(vext_if_possible OFF)
if(vext_top_level)
  set(vext_if_possible AUTO)
endif()
set(VEXT_BUILD_PYTHON ${vext_if_possible} CACHE STRING
  "Build the Python package: ON, OFF, or AUTO for when Python's headers are there")
option(VEXT_BUILD_ADAPTERS "Build the preload and libfabric adapters" ${vext_top_level})
set(VEXT_BUILD_MAN ${vext_if_possible} CACHE STRING
  "Build the man pages: ON, OFF, or AUTO for when pandoc is there")
set(VEXT_BUILD_TOOL ${vext_if_possible} CACHE STRING
  "Build the vext command: ON, OFF, or AUTO for when CLI11 and nlohmann-json are there")
set(VEXT_BUILD_BPF ${vext_if_possible} CACHE STRING
  "Build vext-bpf: ON, OFF, or AUTO for when clang and libbpf are there")
set(VEXT_BUILD_NOTICED ${vext_if_possible} CACHE STRING
  "Build vext-noticed: ON, OFF, or AUTO for when libibumad is there")
set(VEXT_SYSTEMD_UNIT_DIR lib/systemd/system CACHE STRING "Where the systemd units are installed")
option(VEXT_BUILD_EXAMPLES "Build the examples, which need librdmacm" ${VEXT_BUILD_TESTS})
option(VEXT_BUILD_PEER_MATRIX "Build the coverage matrix for UCX and libfabric" OFF)
option(VEXT_BUILD_BENCH "Build the benchmarks, which need the tests, UCX and Google Benchmark" OFF)
option(VEXT_WERROR "Treat compiler warnings as errors" OFF)
set(VEXT_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-missing-field-initializers)
if(VEXT_WERROR)
  add_compile_options(-Werror)
endif()
if(VEXT_SANITIZE)
  add_compile_options(-fsanitize=${VEXT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${VEXT_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_path(BOOST_INTRUSIVE_INCLUDE_DIR boost/intrusive/list.hpp REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET GLOBAL libibverbs)
