# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
add_library(module-test-support STATIC device.cpp memory.cpp system.cpp)
target_include_directories(module-test-support PRIVATE ${PROJECT_SOURCE_DIR} ${VEXT_BUILD_INCLUDE})
target_link_libraries(module-test-support PUBLIC vext-test-harness)

vext_test_program(module-inherited inherited.cpp)
target_link_libraries(module-inherited PRIVATE module-test-support)

# Few programs, because each run in the guest loads and unloads the module.
vext_test_program(module-behaviour
  interface.cpp changes.cpp ordinary.cpp bad_input.cpp ownership.cpp resources.cpp
  depth.cpp seal.cpp)
target_link_libraries(module-behaviour PRIVATE module-test-support PkgConfig::URING)
target_compile_definitions(module-behaviour PRIVATE
  INHERITED_PROGRAM="$<TARGET_FILE:module-inherited>")
add_dependencies(module-behaviour module-inherited)
vext_guest_test(module-behaviour ALSO 5.10 7.3 PARALLEL COMMAND module-behaviour)

vext_test_program(module-stress races.cpp scale.cpp strangers.cpp)
target_link_libraries(module-stress PRIVATE module-test-support)
vext_guest_test(module-stress ALSO 5.10 7.3 PARALLEL COMMAND module-stress)

vext_only_when(when 5.10)
add_test(NAME module-probe ${when} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/probe.sh)
set_tests_properties(module-probe PROPERTIES LABELS scripts SKIP_RETURN_CODE 77 TIMEOUT 1200)
