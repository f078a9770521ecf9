# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_test_program(test-faults allocator.cpp each_failure.cpp hostile_allocator.cpp)
target_link_libraries(test-faults PRIVATE vext-test-support)
vext_native_test(faults/userfaultfd ENV VEXT_MONITOR=userfaultfd COMMAND test-faults)
# Every system call is handed to another thread, which is very slow between emulated CPUs.
foreach(monitor ummunotify userfaultfd)
  vext_guest_test(faults/${monitor} ENV VEXT_MONITOR=${monitor}
    COMMAND taskset -c 0 $<TARGET_FILE:test-faults>)
endforeach()
