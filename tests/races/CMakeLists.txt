# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_test_program(test-races model.cpp threads.cpp)
target_link_libraries(test-races PRIVATE vext-test-support)
vext_native_test(races/userfaultfd TIMEOUT 600 ENV VEXT_MONITOR=userfaultfd COMMAND test-races)
foreach(monitor ummunotify userfaultfd)
  vext_guest_test(races/${monitor} ENV VEXT_MONITOR=${monitor} COMMAND test-races)
endforeach()
