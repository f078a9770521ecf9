# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# 1.13 is the first that imports a monitor.
pkg_check_modules(FABRIC IMPORTED_TARGET GLOBAL libfabric>=1.13)
if(NOT FABRIC_FOUND)
  message(STATUS "The monitor for libfabric is left out")
  return()
endif()

vext_publish_headers(infiniband vext_libfabric.h)

add_library(vext-libfabric SHARED ledger.cpp monitor.cpp notifier.cpp)
vext_runtime_object(vext-libfabric libvext-libfabric.map)
target_link_libraries(vext-libfabric PUBLIC ibverbs-ext PRIVATE PkgConfig::FABRIC ${CMAKE_DL_LIBS})
set_target_properties(vext-libfabric PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1 INSTALL_RPATH "$ORIGIN")
install(TARGETS vext-libfabric LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

configure_file(libvext-libfabric.pc.in libvext-libfabric.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/libvext-libfabric.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

vext_add_preload(vext-libfabric-preload preload/preload.map
  preload/entry_points.cpp preload/library.cpp preload/protection.cpp preload/providers.cpp)
target_include_directories(vext-libfabric-preload SYSTEM PRIVATE ${FABRIC_INCLUDE_DIRS})
target_compile_definitions(vext-libfabric-preload PRIVATE
  VEXT_LIBFABRIC_SONAME="$<TARGET_SONAME_FILE_NAME:vext-libfabric>")
add_dependencies(vext-libfabric-preload vext-libfabric)

vext_man_page(vext_libfabric_import.3 vext_libfabric_query)
