# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Background threads: how they start, where they run, and how a process ends that has some.
vext_test_program(test-threads ending.cpp namespaces.cpp placement.cpp start.cpp)
target_link_libraries(test-threads PRIVATE vext-test-support PkgConfig::URING)

add_executable(test-threads-late-load late_load.c)
target_link_libraries(test-threads-late-load PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(test-threads-late-load PRIVATE LIBRARY="$<TARGET_FILE:ibverbs-ext>")
target_compile_definitions(test-threads PRIVATE LATE_LOAD="$<TARGET_FILE:test-threads-late-load>")
add_dependencies(test-threads test-threads-late-load)

vext_native_test(threads ENV VEXT_MONITOR=userfaultfd COMMAND test-threads)
# There the tests are sure of two CPUs, and of the right to real-time policies and to chroot.
vext_guest_test(threads PARALLEL NO_MODULE ENV VEXT_MONITOR=userfaultfd COMMAND test-threads)

# A sanitizer brings its own allocator.
if(NOT VEXT_SANITIZE)
  vext_test_program(test-threads-allocator allocator.cpp)
  target_link_libraries(test-threads-allocator PRIVATE ibverbs-ext)
  vext_native_test(threads/allocator COMMAND test-threads-allocator)
endif()
