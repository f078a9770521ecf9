# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# A changed layout fails the build.
add_library(abi-layout OBJECT layout.c)
target_link_libraries(abi-layout PRIVATE ibverbs-ext)

# A sanitizer adds symbols and libraries of its own.
if(NOT VEXT_SANITIZE)
  set(libraries $<TARGET_FILE:ibverbs-ext>)
  if(TARGET vext-libfabric)
    list(APPEND libraries $<TARGET_FILE:vext-libfabric>)
  endif()
  vext_native_test(abi-baseline COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/baseline ${libraries})
  vext_native_test(abi-objects
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/objects ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  vext_native_test(abi-headers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/headers
    ${VEXT_BUILD_INCLUDE} ${CMAKE_C_COMPILER} ${CMAKE_CXX_COMPILER})
endif()
