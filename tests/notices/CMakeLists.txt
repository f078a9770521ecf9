# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
add_library(notices-child STATIC child.cpp)
target_include_directories(notices-child PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(notices-child PUBLIC vext-test-harness ibverbs-ext vext-settings)
add_dependencies(notices-child vext-sa-notice)

# notices_test(NAME LIBRARY): the cases of NAME.cpp.
function(notices_test name library)
  vext_test_program(test-notices-${name} ${name}.cpp)
  target_link_libraries(test-notices-${name} PRIVATE ${library})
  vext_native_test(notices/${name} COMMAND test-notices-${name})
endfunction()

notices_test(channel notices-child)
if(NOT TARGET vext-noticed)
  return()
endif()

# The daemon's logic on a model of the SA.
add_library(notices-model STATIC model.cpp ${PROJECT_SOURCE_DIR}/providers/sa-notice/decode.cpp)
target_link_libraries(notices-model PUBLIC vext-noticed-core)
notices_test(broker notices-model)
foreach(input mads messages)
  add_executable(fuzz-${input} fuzz/${input}.cpp fuzz/replay.cpp)
  target_link_libraries(fuzz-${input} PRIVATE notices-model)
  vext_native_test(notices/fuzz-${input} COMMAND fuzz-${input})
  if(VEXT_SANITIZE MATCHES fuzzer)
    add_executable(libfuzzer-${input} fuzz/${input}.cpp)
    target_link_libraries(libfuzzer-${input} PRIVATE notices-model -fsanitize=fuzzer)
  endif()
endforeach()

# The daemon itself, on ibsim and opensm.
find_program(VEXT_IBSIM ibsim)
# Where the machine has no opensm, scripts/test unpacks one and sets CMAKE_PROGRAM_PATH.
if(NOT EXISTS "${VEXT_OPENSM}")
  unset(VEXT_OPENSM CACHE)
endif()
find_program(VEXT_OPENSM opensm PATHS /usr/sbin)
find_library(VEXT_UMAD2SIM umad2sim PATH_SUFFIXES umad2sim)

add_library(notices-simulated-port MODULE simulated_port.cpp)
set_target_properties(notices-simulated-port PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(notices-relay relay.cpp)
foreach(target notices-simulated-port notices-relay)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${VEXT_BUILD_INCLUDE})
  target_link_libraries(${target} PRIVATE PkgConfig::UMAD Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

add_library(notices-subnet STATIC subnet.cpp)
target_link_libraries(notices-subnet PUBLIC notices-child)
target_compile_definitions(notices-subnet
  PUBLIC DAEMON="$<TARGET_FILE:vext-noticed>"
  PRIVATE IBSIM="${VEXT_IBSIM}" OPENSM="${VEXT_OPENSM}" UMAD2SIM="${VEXT_UMAD2SIM}"
          RELAY="$<TARGET_FILE:notices-relay>" SIMULATED_PORT="$<TARGET_FILE:notices-simulated-port>")
add_dependencies(notices-subnet vext-noticed notices-relay notices-simulated-port)
foreach(name daemon delivery recovery)
  notices_test(${name} notices-subnet)
endforeach()

vext_native_test(notices/deployment
  ENV DAEMON=$<TARGET_FILE:vext-noticed>
  COMMAND ${VEXT_TOOLS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_deployment.py -v)

add_executable(notices-serve serve.cpp)
target_link_libraries(notices-serve PRIVATE notices-subnet)
set(serve NOTICES_SERVE=$<TARGET_FILE:notices-serve>)
if(TARGET vext)
  vext_native_test(notices/vext
    ENV ${serve} TOOLS_BUILD=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools
    COMMAND ${VEXT_TOOLS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_vext.py -v)
endif()
# The distribution's Python cannot load a sanitized library.
if(TARGET vext-python AND VEXT_PYTHON AND NOT VEXT_SANITIZE)
  vext_native_test(notices/python
    ENV ${serve} PYTHONPATH=${PROJECT_BINARY_DIR}/python:${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND ${VEXT_PYTHON} -B ${PROJECT_SOURCE_DIR}/tests/python/run_tests.py test_python)
endif()
