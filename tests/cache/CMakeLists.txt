# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_test_program(test-cache arguments.cpp eviction.cpp exclusive.cpp hits.cpp keys.cpp
  lifetime.cpp widening.cpp)
target_link_libraries(test-cache PRIVATE vext-test-support)
vext_monitor_tests(cache test-cache)

vext_test_program(test-cache-admission admission.cpp ../monitors/client.cpp)
target_link_libraries(test-cache-admission PRIVATE vext-test-support)
vext_monitor_tests(cache-admission test-cache-admission)

vext_test_program(test-cache-verbs verbs.cpp)
target_link_libraries(test-cache-verbs PRIVATE vext-test-support)
foreach(monitor ummunotify userfaultfd)
  vext_guest_test(cache-verbs/${monitor} ENV VEXT_MONITOR=${monitor} COMMAND test-cache-verbs)
endforeach()

vext_test_program(test-cache-neighbours neighbours.cpp)
target_link_libraries(test-cache-neighbours PRIVATE vext-test-support)
vext_guest_test(cache-neighbours PARALLEL ENV VEXT_MONITOR=ummunotify
  COMMAND test-cache-neighbours)

vext_test_program(test-pagemap pagemap.cpp)
target_link_libraries(test-pagemap PRIVATE vext-test-support)
vext_native_test(pagemap COMMAND test-pagemap)
vext_guest_test(pagemap KERNELS 6.1 ALSO 5.10 NO_MODULE COMMAND test-pagemap)
