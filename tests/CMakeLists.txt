# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
pkg_check_modules(URING REQUIRED IMPORTED_TARGET liburing)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
include(Tests.cmake)

add_subdirectory(support)
add_subdirectory(ext)
add_subdirectory(install)
add_subdirectory(module)
add_subdirectory(notify)
add_subdirectory(cache)
add_subdirectory(failures)
add_subdirectory(faults)
add_subdirectory(races)
add_subdirectory(matrix)
add_subdirectory(scripts)
