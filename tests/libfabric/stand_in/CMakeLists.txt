# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Away from the other libraries, where no other program finds this libfabric.so.1.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
include_directories(SYSTEM ${FABRIC_INCLUDE_DIRS})

add_library(stand-in-libfabric SHARED libfabric.c)
set_target_properties(stand-in-libfabric PROPERTIES OUTPUT_NAME fabric SOVERSION 1)
target_link_libraries(stand-in-libfabric PRIVATE ${CMAKE_DL_LIBS})
target_link_options(stand-in-libfabric PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libfabric.map)
# Its own calls of fi_param_get must go through the dynamic linker, as libfabric's do.
target_compile_options(stand-in-libfabric PRIVATE -O0 -U_FORTIFY_SOURCE -fsemantic-interposition)

add_library(stand-in-provider MODULE provider.c)
set_target_properties(stand-in-provider PROPERTIES OUTPUT_NAME verbs-fi)
target_link_libraries(stand-in-provider PRIVATE stand-in-libfabric)

add_executable(stand-in-program program.c)
target_link_libraries(stand-in-program PRIVATE stand-in-libfabric vext-libfabric ${CMAKE_DL_LIBS})
add_dependencies(stand-in-program stand-in-provider vext vext-libfabric-preload)

set(run ENV VEXT_MONITOR=userfaultfd
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/../fail-safe $<TARGET_FILE:vext>
    $<TARGET_FILE:stand-in-program> $<TARGET_FILE:stand-in-provider>)
# Some warnings come only on a node that has a device.
vext_native_test(libfabric/fail-safe ${run})
vext_guest_test(libfabric/fail-safe NO_MODULE ${run})
