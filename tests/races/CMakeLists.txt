# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_test_program(test-races model.cpp processes.cpp threads.cpp)
target_link_libraries(test-races PRIVATE vext-test-support)
vext_native_test(races/userfaultfd TIMEOUT 600 ENV VEXT_MONITOR=userfaultfd COMMAND test-races)
vext_native_test(races/admission TIMEOUT 600 ENV VEXT_MONITOR=userfaultfd VEXT_MR_CACHE_ADMISSION=on
  COMMAND test-races "*_are_never_stale")
vext_guest_test(races/ummunotify PARALLEL ENV VEXT_MONITOR=ummunotify COMMAND test-races)
vext_guest_test(races/userfaultfd PARALLEL ENV VEXT_MONITOR=userfaultfd COMMAND test-races)

vext_test_program(test-discard-race discards.cpp ../monitors/client.cpp)
target_link_libraries(test-discard-race PRIVATE vext-test-support)
vext_guest_test(races/discards KERNELS ${VEXT_GUEST_KERNELS} ALSO 7.3 NO_MODULE
  ENV VEXT_MONITOR=userfaultfd COMMAND test-discard-race)
