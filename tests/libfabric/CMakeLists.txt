# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
if(NOT TARGET vext-libfabric)
  return()
endif()

vext_test_program(test-libfabric-protocol model.cpp protocol.cpp)
target_link_libraries(test-libfabric-protocol PRIVATE vext-test-support vext-libfabric)
target_include_directories(test-libfabric-protocol SYSTEM PRIVATE ${FABRIC_INCLUDE_DIRS})
vext_native_test(libfabric/protocol ENV VEXT_MONITOR=userfaultfd COMMAND test-libfabric-protocol)

# A sanitizer's runtime must be the first library, ahead of any that is preloaded, and it has its
# own allocator.
if(VEXT_SANITIZE)
  return()
endif()

vext_test_program(test-libfabric-allocator allocator.cpp model.cpp)
target_link_libraries(test-libfabric-allocator PRIVATE vext-test-support vext-libfabric)
target_include_directories(test-libfabric-allocator SYSTEM PRIVATE ${FABRIC_INCLUDE_DIRS})
vext_native_test(libfabric/allocator ENV VEXT_MONITOR=userfaultfd COMMAND test-libfabric-allocator)

add_library(test-libfabric-plugin MODULE plugin.cpp)
target_link_libraries(test-libfabric-plugin PRIVATE PkgConfig::FABRIC)
set_target_properties(test-libfabric-plugin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
vext_test_program(test-libfabric-preloaded preloaded.cpp)
target_link_libraries(test-libfabric-preloaded PRIVATE vext-test-support ${CMAKE_DL_LIBS})
target_compile_definitions(test-libfabric-preloaded PRIVATE
  PLUGIN="$<TARGET_FILE:test-libfabric-plugin>")
add_dependencies(test-libfabric-preloaded test-libfabric-plugin vext-libfabric-preload)
vext_native_test(libfabric/preloaded
  ENV LD_PRELOAD=$<TARGET_FILE:vext-libfabric-preload> VEXT_LOG=info FI_PROVIDER=udp
  COMMAND test-libfabric-preloaded)

vext_native_test(libfabric/symbols COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/symbols
  $<TARGET_FILE:vext-libfabric-preload> ${FABRIC_LIBDIR}/libfabric.so.1)

if(TARGET vext)
  add_subdirectory(stand_in)
endif()

add_library(test-libfabric-common OBJECT freshness.cpp loopback.cpp)
target_include_directories(test-libfabric-common PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(test-libfabric-common PUBLIC vext-test-support PkgConfig::FABRIC)
vext_test_program(test-libfabric-plain $<TARGET_OBJECTS:test-libfabric-common>)
target_link_libraries(test-libfabric-plain PRIVATE vext-test-support PkgConfig::FABRIC)
vext_test_program(test-libfabric-imported imported.cpp)
target_link_libraries(test-libfabric-imported PRIVATE test-libfabric-common vext-libfabric)
vext_test_program(test-libfabric-fork-tracking fork_tracking.cpp loopback.cpp)
target_link_libraries(test-libfabric-fork-tracking PRIVATE
  vext-test-support vext-libfabric PkgConfig::FABRIC)

# libfabric_guest_test(NAME KERNEL [VAR=VALUE...] COMMAND...)
function(libfabric_guest_test name kernel)
  vext_guest_test(libfabric/${name} KERNELS ${kernel}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/on-verbs ${ARGN})
endfunction()

set(plain $<TARGET_FILE:test-libfabric-plain>)
set(imported $<TARGET_FILE:test-libfabric-imported>)
libfabric_guest_test(control 6.1 VEXT_TEST_STALE=1 ${plain})
libfabric_guest_test(imported/ummunotify 6.1 VEXT_MONITOR=ummunotify ${imported})
libfabric_guest_test(imported/userfaultfd 6.12
  VEXT_MONITOR=userfaultfd FI_MR_CACHE_MONITOR=memhooks ${imported})
libfabric_guest_test(fork-tracking 6.1 $<TARGET_FILE:test-libfabric-fork-tracking>)
if(TARGET vext)
  set(run $<TARGET_FILE:vext> run --libfabric --)
  libfabric_guest_test(run 6.1 VEXT_MONITOR=ummunotify ${run} ${plain})
  libfabric_guest_test(run/userfaultfd 6.1 VEXT_MONITOR=userfaultfd ${run} ${plain})
  libfabric_guest_test(run/failed-import 6.1 VEXT_TEST_UNCACHED=1
    ${run} env VEXT_LIBFABRIC_MAX_WATCHES=many ${plain} uncached_*)
  libfabric_guest_test(pingpong 6.1 ${CMAKE_CURRENT_SOURCE_DIR}/pingpong ${run})
endif()
