# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
add_library(vext-test-harness STATIC checks.cpp harness.cpp kernel_files.cpp user.cpp)
target_include_directories(vext-test-harness PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(vext-test-harness PUBLIC PkgConfig::CMOCKA)

# For tests of the providers.
add_library(vext-test-support STATIC
  buffer.cpp cache.cpp device_counter.cpp device_io_uring.cpp device_verbs.cpp process.cpp)
target_include_directories(vext-test-support PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(vext-test-support PUBLIC vext-test-harness ibverbs-ext vext-settings vext-util
  PRIVATE vext-pins)
add_dependencies(vext-test-support vext-mmu-notify vext-mr-cache)

# vext_monitor_tests(NAME PROGRAM [WORD...]): runs a program under each monitor that caches: here
# under userfaultfd, and in the guest, on Soft-RoCE, under both.
function(vext_monitor_tests name)
  set(also "")
  if(name MATCHES "^(cache|notify|fork-tracking)$")
    set(also 5.10 7.3)
  elseif(name MATCHES "^(monitors|failures)$")
    set(also 7.3)
  endif()
  vext_native_test(${name}/userfaultfd ENV VEXT_MONITOR=userfaultfd COMMAND ${ARGN})
  foreach(monitor ummunotify userfaultfd)
    vext_guest_test(${name}/${monitor} ALSO ${also} ENV VEXT_MONITOR=${monitor} COMMAND ${ARGN})
  endforeach()
endfunction()
