# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(preload-mock-verbs SHARED mock_verbs.cpp)
target_include_directories(preload-mock-verbs SYSTEM PRIVATE ${IBVERBS_INCLUDE_DIRS})
target_link_options(preload-mock-verbs PRIVATE LINKER:--version-script=${here}/mock_verbs.map)
vext_test_program(test-preload-mocked mocked.cpp ../faults/allocator.cpp)
target_link_libraries(test-preload-mocked PRIVATE preload-mock-verbs vext-test-support)
add_dependencies(test-preload-mocked vext-preload)
# AddressSanitizer wants to be the first library, in case an earlier one replaces what it does.
# ThreadSanitizer sees the allocator's lock taken both before and after the one that opens a cache.
# It cannot see that the adapter lets only one thread open or close, and that the others do not wait.
vext_native_test(preload/mocked
  ENV VEXT_MONITOR=userfaultfd LD_PRELOAD=$<TARGET_FILE:vext-preload>
      ASAN_OPTIONS=verify_asan_link_order=0 TSAN_OPTIONS=detect_deadlocks=0
  COMMAND test-preload-mocked)

# The rest preload the adapter into programs that have no sanitizer.
if(VEXT_SANITIZE OR NOT TARGET vext)
  return()
endif()

vext_native_test(preload/run COMMAND ${here}/run.sh ${PROJECT_BINARY_DIR})

add_library(preload-by-dlsym SHARED by_dlsym.c)
target_link_libraries(preload-by-dlsym PRIVATE ${CMAKE_DL_LIBS})
vext_test_program(test-preload on_device.cpp)
target_link_libraries(test-preload PRIVATE preload-by-dlsym vext-test-support)
vext_test_program(test-preload-per-message per_message.cpp)
target_link_libraries(test-preload-per-message PRIVATE vext-test-support)

set(vext $<TARGET_FILE:vext>)
set(on_device $<TARGET_FILE:test-preload>)
vext_guest_test(preload/without KERNELS 6.12 NO_MODULE COMMAND ${on_device} same_*)
vext_guest_test(preload/remote KERNELS 6.12 COMMAND vext run --cache-remote -- ${on_device} remote_*)
foreach(monitor ummunotify userfaultfd)
  vext_guest_test(preload/${monitor} KERNELS 6.12 ENV VEXT_MONITOR=${monitor}
    COMMAND vext run -- ${on_device} [!r]*)
  vext_guest_test(preload/per-message/${monitor} ENV VEXT_MONITOR=${monitor}
    COMMAND ${here}/per-message.sh ${vext} $<TARGET_FILE:test-preload-per-message>)
endforeach()
vext_test_program(test-preload-generated generated.cpp)
target_link_libraries(test-preload-generated PRIVATE vext-test-support)
vext_guest_test(preload/generated ALSO 7.3
  COMMAND ${here}/generated.sh ${vext} $<TARGET_FILE:test-preload-generated>)
vext_guest_test(preload/programs KERNELS 6.12 NO_MODULE TIMEOUT 600
  COMMAND ${here}/programs.sh ${vext})
vext_guest_test(preload/pyverbs KERNELS 6.12 COMMAND ${here}/pyverbs.sh ${vext})
