# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The ways in which other registration caches have failed.
vext_test_program(test-failures harm.cpp limits.cpp overlaps.cpp processes.cpp remapping.cpp
  signals.cpp)
target_link_libraries(test-failures PRIVATE vext-test-support PkgConfig::URING)
vext_monitor_tests(failures test-failures)

vext_test_program(test-fork-tracking fork_tracking.cpp)
target_link_libraries(test-fork-tracking PRIVATE vext-test-support)
vext_monitor_tests(fork-tracking test-fork-tracking)

vext_test_program(test-system-limits system_limits.cpp)
target_link_libraries(test-system-limits PRIVATE vext-test-support)
foreach(monitor ummunotify userfaultfd)
  vext_guest_test(system-limits/${monitor} ENV VEXT_MONITOR=${monitor} COMMAND test-system-limits)
endforeach()

add_executable(test-dlclose dlclose.c)
target_include_directories(test-dlclose PRIVATE ${VEXT_BUILD_INCLUDE} ${IBVERBS_INCLUDE_DIRS})
target_link_libraries(test-dlclose PRIVATE ${CMAKE_DL_LIBS})
vext_native_test(dlclose COMMAND test-dlclose $<TARGET_FILE:ibverbs-ext>)

# A sanitizer brings its own allocator.
if(NOT VEXT_SANITIZE)
  # Clang's sanitizers are a package of their own.
  if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    add_executable(test-open-at-exit open_at_exit.c)
    target_link_libraries(test-open-at-exit PRIVATE ibverbs-ext -fsanitize=leak)
    vext_native_test(open-at-exit COMMAND test-open-at-exit)
  endif()

  find_library(JEMALLOC NAMES jemalloc libjemalloc.so.2)
  if(JEMALLOC)
    vext_native_test(jemalloc
      ENV LD_PRELOAD=${JEMALLOC} MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0
      COMMAND test-failures *alloc*)
  else()
    vext_native_test(jemalloc COMMAND sh -c "echo 'cannot run here: no jemalloc' && exit 77")
  endif()
endif()
