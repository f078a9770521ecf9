# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
set(here ${CMAKE_CURRENT_SOURCE_DIR})

# These run shell scripts only, so the sanitizer runs, which take the label "native", leave them out.
function(script_test name script)
  add_test(NAME ${name} COMMAND ${here}/${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS scripts SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

script_test(scripts-cache cache.sh)
script_test(scripts-test test-command.sh)
script_test(scripts-packages packages.sh)
script_test(scripts-guest-usage guest-usage.sh)
script_test(scripts-guest-faults guest-faults.sh)
# It is the longest, so it must not be the last to start.
set_tests_properties(scripts-guest-faults PROPERTIES COST 100)

vext_guest_test(guest-environment ENV "GIVEN=a b" COMMAND ${here}/guest-environment.sh module "x;y")
vext_guest_test(guest-environment-no-module KERNELS 6.1 NO_MODULE ENV "GIVEN=a b"
  COMMAND ${here}/guest-environment.sh none "x;y")

if(TARGET vext-demo)
  foreach(monitor ummunotify userfaultfd none)
    vext_guest_test(demo-${monitor} ALSO 5.10 7.3 ENV VEXT_MONITOR=${monitor}
      COMMAND ${here}/demo.sh $<TARGET_FILE:vext-demo>)
  endforeach()
endif()
