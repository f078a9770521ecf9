# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

# pyverbs comes with the distribution's Python, which need not be the first on PATH.
find_program(VEXT_PYTHON python3 HINTS /usr/bin DOC "The Python that has pyverbs")
set(VEXT_PYTHON_INSTALL_DIR "" CACHE STRING
  "Where pyverbs_ext is installed, absolute or under the prefix; empty asks VEXT_PYTHON")

set(site ${VEXT_PYTHON_INSTALL_DIR})
if(SKBUILD)
  # pip has chosen the Python. Its wheel takes only what this folder installs.
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME wheel)
  set(site .)
elseif(VEXT_PYTHON)
  set(Python3_EXECUTABLE ${VEXT_PYTHON})
endif()
find_package(Python3 3.8 COMPONENTS Interpreter Development.Module)
if(NOT Python3_FOUND)
  if(VEXT_BUILD_PYTHON STREQUAL "AUTO" AND NOT VEXT_BUILD_TESTS)
    message(STATUS "Not building pyverbs_ext: it needs Python 3.8 or later, and its headers")
    return()
  endif()
  message(FATAL_ERROR "pyverbs_ext needs Python 3.8 or later, and its headers. "
    "Install them, or leave it out with -DVEXT_BUILD_PYTHON=OFF.")
endif()

if(NOT site)
  execute_process(
    COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/site_folder.py ${CMAKE_INSTALL_PREFIX}/
    OUTPUT_VARIABLE site OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT site)
    message(FATAL_ERROR "${Python3_EXECUTABLE} did not say where its packages go")
  endif()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/pyverbs_ext)
file(MAKE_DIRECTORY ${package})
file(GLOB names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/pyverbs_ext
  pyverbs_ext/*.py pyverbs_ext/*.pyi pyverbs_ext/py.typed)
foreach(name ${names})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/pyverbs_ext/${name} ${package}/${name} SYMBOLIC)
  install(FILES pyverbs_ext/${name} DESTINATION ${site}/pyverbs_ext)
endforeach()

Python3_add_library(vext-python MODULE WITH_SOABI
  native/binding.cpp native/cache.cpp native/callbacks.cpp native/core.cpp native/dlpack.cpp
  native/extensions.cpp native/hold.cpp native/layout.cpp native/locate.cpp native/module.cpp
  native/notices.cpp native/notify.cpp)
vext_runtime_object(vext-python native/native.map)
# Python ends a daemon thread by unwinding it, which must neither run our destructors nor abort.
target_compile_options(vext-python PRIVATE -fno-exceptions)
# The interpreter supplies Python's symbols.
target_link_options(vext-python PRIVATE LINKER:-z,undefs)
target_link_libraries(vext-python PRIVATE ibverbs-ext)
add_dependencies(vext-python vext-mmu-notify vext-mr-cache vext-sa-notice)
set_target_properties(vext-python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  include(Wheel.cmake)
elseif(NOT CMAKE_INSTALL_FULL_LIBDIR IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
  get_filename_component(full_site ${site} ABSOLUTE BASE_DIR ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH to_library ${full_site}/pyverbs_ext ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(vext-python PROPERTIES INSTALL_RPATH "$ORIGIN/${to_library}")
endif()
install(TARGETS vext-python LIBRARY DESTINATION ${site}/pyverbs_ext)
