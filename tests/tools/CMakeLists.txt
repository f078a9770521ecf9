# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_test_program(tools-target target.cpp)
target_link_libraries(tools-target PRIVATE vext-test-support)
add_executable(tools-confine confine.c)
foreach(plugin device_plugin stale_cache)
  add_library(tools-${plugin} MODULE ${plugin}.c)
  target_link_libraries(tools-${plugin} PRIVATE ibverbs-ext)
  set_target_properties(tools-${plugin} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${plugin})
endforeach()
add_library(tools-stack MODULE stack.c)
set_target_properties(tools-stack PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(python ${VEXT_TOOLS_PYTHON} -B)
set(settings TOOLS_BUILD=${PROJECT_BINARY_DIR} TOOLS_VERSION=${PROJECT_VERSION}
  TOOLS_SANITIZE=${VEXT_SANITIZE})
foreach(suite command doctor log selftest stat stat_garbage)
  vext_native_test(tools/${suite} ENV ${settings}
    COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py -v)
endforeach()
vext_guest_test(tools/devices KERNELS 6.1 ENV ${settings}
  COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_devices.py -v)
vext_guest_test(tools/selftest-on-device KERNELS 6.12 ENV ${settings}
  COMMAND ${PROJECT_SOURCE_DIR}/tests/support/second-device
    ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_selftest_on_device.py -v)
vext_guest_test(tools/no-module KERNELS 6.12 NO_MODULE ENV ${settings}
  COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_no_module.py -v)
if(TARGET vext-preload AND NOT VEXT_SANITIZE)
  vext_native_test(tools/adapters ENV ${settings}
    COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_adapters.py -v)
  vext_guest_test(tools/run-with-fork-tracking KERNELS 6.1
    COMMAND vext run --strict --stats -- $<TARGET_FILE:test-fork-tracking> plain_*)
  set_tests_properties(tools/run-with-fork-tracking@6.1 PROPERTIES FAIL_REGULAR_EXPRESSION " 0 hits")
endif()
