# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# What a monitor must not do to the program around it.
add_library(vext-test-monitor-client OBJECT client.cpp)
target_include_directories(vext-test-monitor-client PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(vext-test-monitor-client PUBLIC vext-test-support)

vext_test_program(test-monitors descriptors.cpp threads.cpp)
target_link_libraries(test-monitors PRIVATE vext-test-monitor-client)
vext_monitor_tests(monitors test-monitors)

# Linux 6.1 cannot be asked about one mapping, and 6.12 can.
vext_test_program(test-userfaultfd gpu.cpp hooks.cpp mappings.cpp start_up.cpp static_data.cpp)
target_compile_definitions(test-userfaultfd PRIVATE STAND_IN_LIBCUDA="$<TARGET_FILE:cuda-stand-in>")
add_dependencies(test-userfaultfd cuda-stand-in)
target_link_libraries(test-userfaultfd PRIVATE vext-test-monitor-client ${CMAKE_DL_LIBS})
vext_native_test(userfaultfd ENV VEXT_MONITOR=userfaultfd COMMAND test-userfaultfd)
vext_guest_test(userfaultfd KERNELS ${VEXT_GUEST_KERNELS} NO_MODULE
  ENV VEXT_MONITOR=userfaultfd COMMAND test-userfaultfd)
