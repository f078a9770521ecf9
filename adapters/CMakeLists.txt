# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Adapters bring the extensions to programs that were not written for them.

execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libc.so.6
  OUTPUT_VARIABLE libc OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND ${CMAKE_READELF} --wide --dyn-syms ${libc} OUTPUT_VARIABLE libc_symbols)

# The preloads share one version script, of which each defines only a part. lld must be told to
# allow that. GNU ld allows it anyway, and does not know the option before 2.40.
include(CheckLinkerFlag)
check_linker_flag(C -Wl,--undefined-version HAVE_UNDEFINED_VERSION)

# vext_stand_in_for_libc(TARGET MAP): builds common/libc.c into the target, and writes the version
# script that exports those functions in the versions that they have in this architecture's libc.
function(vext_stand_in_for_libc target map)
  set(versions "")
  foreach(function syscall shmat madvise posix_madvise process_madvise
      mprotect pkey_mprotect unshare setns capset)
    if(libc_symbols MATCHES " ${function}@@(GLIBC_[0-9.]+)")
      list(APPEND versions ${CMAKE_MATCH_1})
      string(APPEND in_${CMAKE_MATCH_1} " ${function};")
      target_compile_definitions(${target} PRIVATE VERSION_OF_${function}="${CMAKE_MATCH_1}")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES versions)
  set(script "VEXT_PRIVATE { global: vext_adapters_report; vext_listen_to_libc; ")
  string(APPEND script "__asan_default_options; };\n")
  foreach(version ${versions})
    string(APPEND script "${version} { global:${in_${version}} };\n")
  endforeach()
  file(CONFIGURE OUTPUT ${map} CONTENT "${script}")
  target_link_options(${target} PRIVATE LINKER:--version-script=${map}
    $<$<BOOL:${HAVE_UNDEFINED_VERSION}>:LINKER:--undefined-version>)
  target_sources(${target} PRIVATE ../common/libc.c ../common/silent_changes.cpp)
endfunction()

# vext_add_preload(NAME MAP SOURCE...): a library for LD_PRELOAD, where `vext run` looks for it.
# The program does not link libibverbs-ext, so the library finds it from its own place.
function(vext_add_preload name map)
  set(folder ${VEXT_PLUGIN_SUBDIR}/adapters)
  add_library(${name} MODULE ${ARGN}
    ../common/report.cpp ../common/run.cpp ../common/stats_line.cpp)
  vext_runtime_object(${name} ${map})
  vext_stand_in_for_libc(${name} ${CMAKE_CURRENT_BINARY_DIR}/libc.map)
  target_link_libraries(${name} PRIVATE ibverbs-ext ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${folder}
    INSTALL_RPATH "$ORIGIN/../..")
  install(TARGETS ${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/${folder})
endfunction()

add_subdirectory(preload)
add_subdirectory(libfabric)
add_subdirectory(ucx)
