# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# bench/matrix puts other caches through the same cells.
add_library(vext-test-matrix STATIC grid.cpp machine.cpp)
target_include_directories(vext-test-matrix PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(vext-test-matrix PUBLIC vext-matrix vext-test-support)

vext_test_program(test-matrix matrix.cpp record.cpp)
target_link_libraries(test-matrix PRIVATE vext-test-matrix)

set(results VEXT_MATRIX_RESULTS=${CMAKE_CURRENT_SOURCE_DIR}/results)
vext_native_test(matrix/control ENV ${results} COMMAND test-matrix control_*)
vext_guest_test(matrix/control ALSO 7.3 NO_MODULE ENV ${results} COMMAND test-matrix control_*)
foreach(monitor ummunotify userfaultfd pagemap none)
  set(run ENV ${results} VEXT_MONITOR=${monitor} COMMAND test-matrix cache_*)
  if(NOT monitor STREQUAL ummunotify)
    vext_native_test(matrix/${monitor} ${run})
  endif()
  vext_guest_test(matrix/${monitor} ALSO 7.3 ${run})
endforeach()

vext_native_test(matrix/docs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/render.py --check)
