# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
find_path(CLI11_INCLUDE_DIR CLI/App.hpp)
find_path(NLOHMANN_JSON_INCLUDE_DIR nlohmann/json.hpp)
if(NOT CLI11_INCLUDE_DIR OR NOT NLOHMANN_JSON_INCLUDE_DIR)
  if(VEXT_BUILD_TOOL STREQUAL "AUTO" AND NOT VEXT_BUILD_TESTS)
    message(STATUS "Not building the vext command: it needs the headers of CLI11 and nlohmann-json")
    return()
  endif()
  message(FATAL_ERROR "The vext command needs the headers of CLI11 and nlohmann-json. "
    "Install them, or leave it out with -DVEXT_BUILD_TOOL=OFF.")
endif()

add_executable(vext
  executable.cpp files.cpp
  json.cpp
  libibverbs.cpp
  main.cpp
  target.cpp
  text.cpp
  workers.cpp

  list.cpp
  doctor/container.cpp
  doctor/counter.cpp
  doctor/doctor.cpp
  doctor/gpu.cpp
  doctor/library_probe.cpp
  doctor/linked.cpp
  doctor/monitors.cpp
  doctor/notices.cpp
  doctor/process.cpp
  doctor/self_test.cpp
  doctor/stacks.cpp
  stat/process.cpp
  stat/report.cpp
  stat/sampler.cpp
  stat/stat.cpp
  notices.cpp
  run/run.cpp
  run/env.cpp
  run/environment.cpp
  run/launchers.cpp
  seccomp.cpp
  selftest/benchmark.cpp
  selftest/coverage.cpp
  selftest/facts.cpp
  selftest/report.cpp
  selftest/selftest.cpp
)

set(rules ${PROJECT_SOURCE_DIR}/containers)
file(READ ${rules}/seccomp.json monitor_rules)
file(READ ${rules}/seccomp-bpf.json counter_rules)
configure_file(seccomp_rules.hpp.in seccomp_rules.hpp @ONLY)
set_property(DIRECTORY APPEND PROPERTY
  CMAKE_CONFIGURE_DEPENDS ${rules}/seccomp.json ${rules}/seccomp-bpf.json)
set_source_files_properties(seccomp.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

target_compile_definitions(vext PRIVATE VEXT_VERSION="${PROJECT_VERSION}")
target_include_directories(vext PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(vext SYSTEM PRIVATE ${CLI11_INCLUDE_DIR} ${NLOHMANN_JSON_INCLUDE_DIR})
target_link_libraries(vext PRIVATE ibverbs-ext vext-matrix vext-pins vext-settings vext-util
  ${CMAKE_DL_LIBS})
target_link_options(vext PRIVATE LINKER:--as-needed)
vext_own_cxx_library(vext)
# Optimising the parser and the JSON library with their checks would take minutes.
if(VEXT_SANITIZE)
  target_compile_options(vext PRIVATE -O0)
endif()
# GCC warns that ThreadSanitizer ignores fences. Ours only order reads of another process's memory.
if(VEXT_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(vext PRIVATE -Wno-tsan)
endif()
add_dependencies(vext vext-cuda-memory vext-mmu-notify vext-mr-cache vext-preload vext-sa-notice
  vext-ucx-preload)

# Distributions forbid a run path to a folder that the dynamic linker searches anyway.
if(NOT CMAKE_INSTALL_FULL_LIBDIR IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
    set_property(TARGET vext APPEND PROPERTY INSTALL_RPATH "${CMAKE_INSTALL_LIBDIR}")
  else()
    set_property(TARGET vext APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  endif()
endif()
install(TARGETS vext RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
install(FILES ${rules}/seccomp.json ${rules}/seccomp-bpf.json
  DESTINATION ${CMAKE_INSTALL_DATADIR}/verbs-ext)

vext_man_page(vext.1)
