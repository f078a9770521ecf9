# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_publish_headers(infiniband verbs_ext.h verbs_ext_driver.h)

add_library(ibverbs-ext SHARED
  driver.cpp elf_check.cpp last_error.cpp list.cpp load.cpp log.cpp lookup.cpp manifest.cpp
  message.cpp once.cpp plugin.cpp search.cpp
  threads/census.cpp threads/exit_watch.cpp threads/launch.cpp threads/locks.cpp
  threads/placement.cpp threads/roster.cpp threads/start.cpp)
vext_runtime_object(ibverbs-ext libibverbs-ext.map)
set_target_properties(ibverbs-ext PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
target_compile_definitions(ibverbs-ext PRIVATE VEXT_PLUGIN_SUBDIR="${VEXT_PLUGIN_SUBDIR}")
# The version script hides our internals, but too late for the compiler to inline them.
target_compile_options(ibverbs-ext PRIVATE -fno-semantic-interposition)
target_include_directories(ibverbs-ext PUBLIC
  $<BUILD_INTERFACE:${VEXT_BUILD_INCLUDE}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(ibverbs-ext PUBLIC PkgConfig::IBVERBS PRIVATE ${CMAKE_DL_LIBS})

install(TARGETS ibverbs-ext EXPORT ibverbs-ext-targets LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY DESTINATION ${CMAKE_INSTALL_LIBDIR}/${VEXT_PLUGIN_SUBDIR})
include(PkgConfigFile.cmake)

vext_man_page(ibv_ext_count_locks.3)
vext_man_page(ibv_ext_last_error.3
  ibv_ext_hold_error ibv_ext_log ibv_ext_log_enabled ibv_ext_note_error ibv_ext_set_error)
vext_man_page(ibv_ext_start_thread.3 ibv_ext_is_own_thread)
vext_man_page(ibv_get_ext_list.3 ibv_free_ext_list ibv_get_ext_failures)
vext_man_page(ibv_get_ext_op.3 ibv_get_device_ext_ops ibv_get_ext_ops ibv_have_ext_ops)
vext_man_page(ibv_register_driver_ext.3)
