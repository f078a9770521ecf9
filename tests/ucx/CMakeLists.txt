# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
if(NOT TARGET vext-test-ucx)
  vext_native_test(ucx COMMAND sh -c "echo 'cannot run here: no UCX' && exit 77")
  return()
endif()

vext_test_program(test-ucx adapter.cpp)
target_link_libraries(test-ucx PRIVATE vext-test-matrix vext-test-ucx)
vext_native_test(ucx/control COMMAND test-ucx control_*)
vext_monitor_tests(ucx vext run --ucx -- $<TARGET_FILE:test-ucx> [!c]*)

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_library(ucs-other SHARED other_version.c)
target_compile_definitions(ucs-other PRIVATE LIBUCS)
add_library(ucp-other MODULE other_version.c)
target_compile_definitions(ucp-other PRIVATE LIBUCP)
target_link_libraries(ucp-other PRIVATE ucs-other)
add_library(ucp-misnumbered MODULE misnumbered.c)
target_link_libraries(ucp-misnumbered PRIVATE -Wl,--no-as-needed vext-test-ucx)
add_executable(test-ucx-loader other_version.c)
target_link_libraries(test-ucx-loader PRIVATE ${CMAKE_DL_LIBS})
vext_native_test(ucx/run COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:vext>
  $<TARGET_FILE:test-ucx> $<TARGET_FILE:test-ucx-loader> $<TARGET_FILE:ucp-other>
  $<TARGET_FILE:ucp-misnumbered>)
