# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_native_test(install-layouts TIMEOUT 300
  ENV CMAKE=${CMAKE_COMMAND} CMAKE_GENERATOR=${CMAKE_GENERATOR}
      CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layouts ${PROJECT_SOURCE_DIR})

# Folders that were given as absolute paths do not move with the prefix.
if(NOT IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}" AND NOT IS_ABSOLUTE "${CMAKE_INSTALL_INCLUDEDIR}")
  set(compile ${CMAKE_C_COMPILER})
  if(VEXT_SANITIZE)
    list(APPEND compile -fsanitize=${VEXT_SANITIZE})
  endif()
  vext_native_test(install-moved ENV CMAKE=${CMAKE_COMMAND}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/moved ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR}
            ${compile})
endif()
