# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# How tests are declared. A test that cannot run here says why and exits with 77.

# vext_test_program(NAME SOURCE...): a cmocka program.
function(vext_test_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR} ${VEXT_BUILD_INCLUDE})
  target_link_libraries(${name} PRIVATE vext-test-harness Threads::Threads)
endfunction()

# vext_native_test(NAME [TIMEOUT SECONDS] [ENV VAR=VALUE...] COMMAND WORD...)
function(vext_native_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TIMEOUT "ENV;COMMAND")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 120)
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES
    LABELS native SKIP_RETURN_CODE 77 TIMEOUT ${arg_TIMEOUT} ENVIRONMENT "${arg_ENV}")
endfunction()

# vext_guest_test(NAME [KERNELS SERIES...] [NO_MODULE] [TIMEOUT SECONDS] [ENV VAR=VALUE...]
#                 COMMAND WORD...)
function(vext_guest_test name)
endfunction()
