# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
pkg_check_modules(OMPI IMPORTED_TARGET ompi-c)
if(NOT OMPI_FOUND)
  vext_native_test(mpi COMMAND sh -c "echo 'cannot run here: no Open MPI' && exit 77")
  return()
endif()

vext_test_program(test-mpi ranks.cpp)
target_compile_definitions(test-mpi PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(test-mpi PRIVATE vext-test-matrix PkgConfig::OMPI ${CMAKE_DL_LIBS})
add_dependencies(test-mpi vext vext-ucx-preload)
set_target_properties(test-mpi PROPERTIES ENABLE_EXPORTS ON) # it counts registrations

# vext_mpi_test(NAME STACK MONITOR SCENARIO...). On Linux 6.1, which pins every kind of memory.
function(vext_mpi_test name stack monitor)
  set(slow "")
  if(name MATCHES "ummunotify|programs")
    set(slow SLOW)
  endif()
  vext_guest_test(mpi/${stack}/${name} KERNELS 6.1 ${slow}
    ENV VEXT_MONITOR=${monitor}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/job.sh ${stack} $<TARGET_FILE:vext> $<TARGET_FILE:test-mpi> ${ARGN})
endfunction()

set(stacks ucx)
if(TARGET vext-libfabric-preload)
  list(APPEND stacks libfabric)
  add_dependencies(test-mpi vext-libfabric-preload)
  vext_mpi_test(example-programs libfabric userfaultfd example)
endif()
foreach(stack ${stacks})
  vext_mpi_test(userfaultfd ${stack} userfaultfd control changes repeated matrix out_of_reach
    without_a_monitor)
  vext_mpi_test(ummunotify ${stack} ummunotify changes repeated matrix)
  vext_mpi_test(programs ${stack} userfaultfd netpipe)
endforeach()
vext_mpi_test(example ucx userfaultfd example perftest)

# `scripts/test stacks` builds this for other MPIs. Here the compiler and the linter check it.
add_library(mpi-sends OBJECT sends.c)
target_link_libraries(mpi-sends PRIVATE PkgConfig::OMPI)
