# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# What transfer engines use: several PDs, batches and pools.
add_library(vext-test-nics STATIC nics.cpp)
target_include_directories(vext-test-nics PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(vext-test-nics PUBLIC vext-test-support)

vext_test_program(test-engines batches.cpp errors.cpp pds.cpp pieces.cpp pools.cpp races.cpp)
target_link_libraries(test-engines PRIVATE vext-test-nics)
vext_monitor_tests(engines test-engines)
vext_native_test(engines/none ENV VEXT_MONITOR=none COMMAND test-engines "any_monitor_*")

vext_test_program(test-engines-devices two_devices.cpp)
target_link_libraries(test-engines-devices PRIVATE vext-test-support)
foreach(monitor ummunotify userfaultfd)
  vext_guest_test(engines-devices/${monitor} ENV VEXT_MONITOR=${monitor}
    COMMAND ${PROJECT_SOURCE_DIR}/tests/support/second-device $<TARGET_FILE:test-engines-devices>)
endforeach()
