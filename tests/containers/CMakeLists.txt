# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# These use the harness of tests/tools.
set(settings TOOLS_BUILD=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools)
set(python ${VEXT_TOOLS_PYTHON} -B)
foreach(suite profiles exactness)
  vext_native_test(containers/${suite} ENV ${settings}
    COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py -v)
endforeach()

set(on_device ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_on_device.py -v)
vext_guest_test(containers/monitors KERNELS 6.12 ENV ${settings} COMMAND ${on_device} Monitors)
if(TARGET vext-bpf AND NOT VEXT_SANITIZE)
  vext_guest_test(containers/counter KERNELS 6.12 NO_MODULE
    ENV ${settings} VEXT_BPF_TOOL=$<TARGET_FILE:vext-bpf>
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/counter.sh ${on_device} Counter)
endif()
