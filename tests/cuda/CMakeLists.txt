# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The programs load libcuda.so.1 by name. Here LD_LIBRARY_PATH gives them the stand-in, and
# scripts/test gpu runs them with the real one.

# cuda_stand_in(NAME FOLDER): builds NAME/libcuda.so.1 with the cuda.h of that folder.
function(cuda_stand_in name folder)
  add_library(cuda-${name} SHARED stand_in/libcuda.cpp)
  target_include_directories(cuda-${name} SYSTEM PRIVATE ${folder})
  set_target_properties(cuda-${name} PROPERTIES OUTPUT_NAME cuda SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
endfunction()

add_library(cuda-test-support STATIC gpu.cpp gpu_cache.cpp)
target_include_directories(cuda-test-support PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(cuda-test-support PUBLIC vext-test-support ${CMAKE_DL_LIBS})
add_dependencies(cuda-test-support vext-cuda-memory)

vext_test_program(test-cuda caching.cpp kinds.cpp)
vext_test_program(test-cuda-start start.cpp)
vext_test_program(time-cuda-hit time_hit.cpp)
foreach(program test-cuda test-cuda-start time-cuda-hit)
  target_link_libraries(${program} PRIVATE cuda-test-support)
endforeach()

cuda_stand_in(stand-in stand_in)
set(driver LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/stand-in)
vext_native_test(cuda/dmabuf ENV ${driver} COMMAND test-cuda)
vext_native_test(cuda/no-dmabuf ENV ${driver} STAND_IN_CUDA=no-dmabuf COMMAND test-cuda)
vext_native_test(cuda/no-monitor ENV ${driver} VEXT_MONITOR=none COMMAND test-cuda)
vext_native_test(cuda/start ENV ${driver} COMMAND test-cuda-start)

# With NVIDIA's header in the stand-in, a wrong name or number of ours fails the tests.
file(GLOB toolkits /usr/local/cuda*/include)
find_path(VEXT_CUDA_INCLUDE_DIR cuda.h HINTS ${toolkits})
if(VEXT_CUDA_INCLUDE_DIR)
  file(STRINGS ${VEXT_CUDA_INCLUDE_DIR}/cuda.h has_dmabufs REGEX cuMemGetHandleForAddressRange)
endif()
if(has_dmabufs)
  cuda_stand_in(nvidia-header ${VEXT_CUDA_INCLUDE_DIR})
  vext_native_test(cuda/nvidia-header ENV LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/nvidia-header
    COMMAND test-cuda)
endif()

if(TARGET vext)
  vext_native_test(cuda/doctor
    ENV TOOLS_BUILD=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools
    COMMAND ${VEXT_TOOLS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_doctor_gpu.py -v)
endif()
