# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_test_program(test-faults allocator.cpp each_failure.cpp hostile_allocator.cpp)
target_link_libraries(test-faults PRIVATE vext-test-support)
vext_native_test(faults/userfaultfd ENV VEXT_MONITOR=userfaultfd COMMAND test-faults)
# Every system call is handed to another thread, which is very slow between emulated CPUs.
set(on_one_cpu taskset -c 0 $<TARGET_FILE:test-faults>)
vext_guest_test(faults/ummunotify KERNELS 6.12 ENV VEXT_MONITOR=ummunotify COMMAND ${on_one_cpu})
# Before 6.11 mappings are looked up in another way.
vext_guest_test(faults/userfaultfd KERNELS 6.1 ENV VEXT_MONITOR=userfaultfd COMMAND ${on_one_cpu})
