# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_publish_headers(infiniband verbs_ext.h verbs_ext_driver.h)

add_library(ibverbs-ext SHARED
  driver.cpp elf_check.cpp list.cpp log.cpp lookup.cpp message.cpp once.cpp plugin.cpp search.cpp)
vext_runtime_object(ibverbs-ext libibverbs-ext.map)
set_target_properties(ibverbs-ext PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
target_compile_definitions(ibverbs-ext PRIVATE VEXT_PLUGIN_SUBDIR="${VEXT_PLUGIN_SUBDIR}")
# The version script hides our internals, but too late for the compiler to inline them.
target_compile_options(ibverbs-ext PRIVATE -fno-semantic-interposition)
target_include_directories(ibverbs-ext PUBLIC
  $<BUILD_INTERFACE:${VEXT_BUILD_INCLUDE}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(ibverbs-ext PUBLIC PkgConfig::IBVERBS PRIVATE ${CMAKE_DL_LIBS})

install(TARGETS ibverbs-ext LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY DESTINATION ${CMAKE_INSTALL_LIBDIR}/${VEXT_PLUGIN_SUBDIR})
include(PkgConfigFile.cmake)
