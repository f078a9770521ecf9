# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Installs libibverbs-ext.pc. Its paths start from the file's own folder wherever they can, so that
# an installed tree can be moved.

set(pc_file ${CMAKE_CURRENT_BINARY_DIR}/libibverbs-ext.pc)
set(pc_libdir "\${pcfiledir}/..")
if(IS_ABSOLUTE "${CMAKE_INSTALL_INCLUDEDIR}")
  set(pc_includedir "${CMAKE_INSTALL_INCLUDEDIR}")
else()
  set(pc_includedir "\${prefix}/${CMAKE_INSTALL_INCLUDEDIR}")
endif()
string(REPLACE " " "\\ " pc_includedir "${pc_includedir}")

if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
  # The way from there to the prefix is not known until `cmake --install --prefix` has had its say.
  set(pc_prefix "\${pcfiledir}/@pc_way_to_prefix@")
  configure_file(libibverbs-ext.pc.in ${pc_file}.in @ONLY)
  install(CODE "
    get_filename_component(pc_prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
    file(RELATIVE_PATH pc_way_to_prefix [[${CMAKE_INSTALL_LIBDIR}/pkgconfig]] \"\${pc_prefix}\")
    string(REPLACE [[ ]] [[\\ ]] pc_way_to_prefix \"\${pc_way_to_prefix}\")
    configure_file([[${pc_file}.in]] [[${pc_file}]] @ONLY)")
else()
  file(RELATIVE_PATH pc_way_to_prefix "/prefix/${CMAKE_INSTALL_LIBDIR}/pkgconfig" /prefix)
  string(REGEX REPLACE "/$" "" pc_prefix "\${pcfiledir}/${pc_way_to_prefix}")
  configure_file(libibverbs-ext.pc.in ${pc_file} @ONLY)
endif()
install(FILES ${pc_file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
