# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
pkg_check_modules(LIBBPF IMPORTED_TARGET libbpf>=1.0)
find_program(VEXT_BPF_CLANG clang DOC "The clang that compiles the BPF program")
if(NOT LIBBPF_FOUND OR NOT VEXT_BPF_CLANG)
  if(VEXT_BUILD_BPF STREQUAL "AUTO")
    message(STATUS "Not building vext-bpf: it needs clang and libbpf 1.0")
    return()
  endif()
  message(FATAL_ERROR "vext-bpf needs clang and libbpf 1.0. "
    "Install them, or leave it out with -DVEXT_BUILD_BPF=OFF.")
endif()

set(target bpfel)
if(CMAKE_C_BYTE_ORDER STREQUAL BIG_ENDIAN)
  set(target bpfeb)
endif()
# For this target clang does not know where the system's headers are. -g makes the BTF.
set(includes ${LIBBPF_INCLUDE_DIRS} ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
list(TRANSFORM includes PREPEND -idirafter)
set(object ${CMAKE_CURRENT_BINARY_DIR}/counter.bpf.o)
add_custom_command(OUTPUT ${object} VERBATIM
  DEPENDS counter.bpf.c ${PROJECT_SOURCE_DIR}/providers/mmu-notify/counter/layout.h
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${VEXT_BPF_CLANG} --target=${target} -O2 -g -fdebug-compilation-dir=. -Wall -Wextra
          $<$<BOOL:${VEXT_WERROR}>:-Werror> -I. ${includes} -c tools/vext-bpf/counter.bpf.c -o ${object}
  COMMAND_EXPAND_LISTS)
add_custom_command(OUTPUT counter_object.c VERBATIM DEPENDS ${object} Embed.cmake
  COMMAND ${CMAKE_COMMAND} -DINPUT=${object} -DOUTPUT=counter_object.c
          -P ${CMAKE_CURRENT_SOURCE_DIR}/Embed.cmake)

add_executable(vext-bpf main.cpp pin_folder.cpp program.cpp counter_object.c)
target_compile_definitions(vext-bpf PRIVATE VEXT_VERSION="${PROJECT_VERSION}")
target_include_directories(vext-bpf PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(vext-bpf PRIVATE PkgConfig::LIBBPF Threads::Threads vext-settings)
install(TARGETS vext-bpf RUNTIME DESTINATION ${CMAKE_INSTALL_SBINDIR})

configure_file(vext-bpf.service.in vext-bpf.service @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/vext-bpf.service DESTINATION ${VEXT_SYSTEMD_UNIT_DIR})

vext_man_page(vext-bpf.8)
