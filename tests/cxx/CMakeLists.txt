# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_test_program(test-cxx owners.cpp)
target_link_libraries(test-cxx PRIVATE vext-test-support)
vext_native_test(cxx/userfaultfd ENV VEXT_MONITOR=userfaultfd COMMAND test-cxx)
vext_native_test(cxx/none ENV VEXT_MONITOR=none COMMAND test-cxx *pool*)

vext_test_program(test-cxx-no-exceptions no_exceptions.cpp)
target_compile_options(test-cxx-no-exceptions PRIVATE -fno-exceptions)
target_link_libraries(test-cxx-no-exceptions PRIVATE vext-test-support)
vext_native_test(cxx/no-exceptions COMMAND test-cxx-no-exceptions)

vext_test_program(test-cxx-keys remote_keys.cpp)
target_link_libraries(test-cxx-keys PRIVATE vext-test-support)
vext_guest_test(cxx/remote-keys NO_MODULE ENV VEXT_MONITOR=userfaultfd COMMAND test-cxx-keys)

if(TARGET vext-engine)
  foreach(monitor ummunotify none)
    vext_guest_test(engine/${monitor} ENV VEXT_MONITOR=${monitor}
      COMMAND ${PROJECT_SOURCE_DIR}/tests/support/second-device
              ${CMAKE_CURRENT_SOURCE_DIR}/engine.sh $<TARGET_FILE:vext-engine>)
  endforeach()
endif()
