# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
add_library(module-test-support STATIC device.cpp memory.cpp system.cpp)
target_include_directories(module-test-support PRIVATE ${PROJECT_SOURCE_DIR} ${VEXT_BUILD_INCLUDE})
target_link_libraries(module-test-support PUBLIC vext-test-harness)

vext_test_program(module-inherited inherited.cpp)
target_link_libraries(module-inherited PRIVATE module-test-support)

foreach(subject interface changes ordinary bad_input ownership resources races scale)
  string(REPLACE _ - name module-${subject})
  vext_test_program(${name} ${subject}.cpp)
  target_link_libraries(${name} PRIVATE module-test-support)
  vext_guest_test(${name} COMMAND ${name})
endforeach()

target_link_libraries(module-changes PRIVATE PkgConfig::URING)
target_compile_definitions(module-ownership PRIVATE
  INHERITED_PROGRAM="$<TARGET_FILE:module-inherited>")
add_dependencies(module-ownership module-inherited)
