# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# BPF programs are loaded only in the guest.
vext_test_program(test-bpf held_event.cpp lifetime.cpp silent_calls.cpp soak.cpp trust.cpp)
target_link_libraries(test-bpf PRIVATE vext-test-support)
add_dependencies(test-bpf vext-bpf)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(tool VEXT_BPF_TOOL=$<TARGET_FILE:vext-bpf>)
vext_guest_test(bpf/command ALSO 7.3 NO_MODULE ENV ${tool} COMMAND ${here}/command.sh $<TARGET_FILE:vext>)
vext_guest_test(bpf/counter ALSO 7.3 NO_MODULE ENV ${tool}
  COMMAND ${here}/counter.sh $<TARGET_FILE:test-bpf>)
vext_guest_test(bpf/races NO_MODULE PARALLEL ENV ${tool}
  COMMAND ${here}/races.sh $<TARGET_FILE:test-bpf> $<TARGET_FILE:test-races>)
