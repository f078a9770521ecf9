# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The distribution's Python cannot load a sanitized library.
if(VEXT_SANITIZE)
  return()
endif()

set(python ${VEXT_PYTHON})
if(NOT python)
  set(python python3)
endif()
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(run ${python} -B ${here}/run_tests.py)
set(path PYTHONPATH=${PROJECT_BINARY_DIR}/python)

vext_native_test(python/no-device
  ENV ${path} VEXT_MONITOR=userfaultfd CC=${CMAKE_C_COMPILER} VEXT_INCLUDE=${VEXT_BUILD_INCLUDE}
      VEXT_BUILD=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND}
  COMMAND ${run} test_as_mr test_build test_handles test_no_device test_pools test_tensors)

# Without the site folders, Python finds no pyverbs.
vext_native_test(python/no-pyverbs ENV ${path} COMMAND ${python} -BS ${here}/no_pyverbs.py -v)

add_library(python-system-client MODULE system_client.c)
target_link_libraries(python-system-client PRIVATE ibverbs-ext)
set_target_properties(python-system-client PROPERTIES BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH $ORIGIN LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
vext_native_test(python/system-copy ENV ${path} VEXT_BUILD=${PROJECT_BINARY_DIR}
  COMMAND ${python} -B ${here}/system_copy.py -v)

add_library(python-source MODULE source_plugin.c)
target_link_libraries(python-source PRIVATE ibverbs-ext)
set_target_properties(python-source PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/source)
vext_native_test(python/device-memory
  ENV ${path} VEXT_MONITOR=none IBV_EXT_PATH=${CMAKE_CURRENT_BINARY_DIR}/source
  COMMAND ${run} test_device_memory)

vext_guest_test(python/ummunotify KERNELS 6.12 ENV ${path} VEXT_MONITOR=ummunotify
  COMMAND ${run} --dev rxe0 test_asyncio test_cmid test_lifetime test_several_pds test_traffic
          test_weights)
foreach(monitor userfaultfd none)
  vext_guest_test(python/${monitor} KERNELS 6.1 NO_MODULE ENV ${path} VEXT_MONITOR=${monitor}
    COMMAND ${run} --dev rxe0 test_traffic test_weights)
endforeach()
