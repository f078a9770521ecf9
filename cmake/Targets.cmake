# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The build tree is laid out like an installed one: bin/, include/, lib/, and the plugins in a
# folder beside the library, where it looks for them.

set(VEXT_PLUGIN_SUBDIR libibverbs-ext)
set(VEXT_BUILD_INCLUDE ${PROJECT_BINARY_DIR}/include)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# vext_publish_headers(FOLDER HEADER...): make the headers available as <FOLDER/HEADER>.
function(vext_publish_headers folder)
  file(MAKE_DIRECTORY ${VEXT_BUILD_INCLUDE}/${folder})
  foreach(header ${ARGN})
    get_filename_component(name ${header} NAME)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${header} ${VEXT_BUILD_INCLUDE}/${folder}/${name}
      SYMBOLIC)
    install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${folder})
  endforeach()
endfunction()

# vext_own_cxx_library(TARGET): a program may bring a newer libstdc++ than the system's, and would
# get whichever was loaded first. So the target has a hidden copy. A sanitizer needs the shared one.
function(vext_own_cxx_library target)
  if(NOT VEXT_SANITIZE)
    target_link_options(${target} PRIVATE
      -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL LINKER:--gc-sections)
  endif()
endfunction()

add_library(vext-util STATIC ${PROJECT_SOURCE_DIR}/util/tasks.cpp ${PROJECT_SOURCE_DIR}/util/verbs.cpp)
target_include_directories(vext-util PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(vext-util SYSTEM PRIVATE ${IBVERBS_INCLUDE_DIRS})
target_link_libraries(vext-util PRIVATE ${CMAKE_DL_LIBS})

# vext_runtime_object(TARGET MAP): a shared object that exports only what its version script names.
# It is never unloaded, because its tables and threads outlive dlclose, and it binds at load time,
# because the dynamic linker may allocate where our threads must not.
function(vext_runtime_object target map)
  get_filename_component(map ${map} ABSOLUTE)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE Threads::Threads vext-settings vext-util)
  vext_own_cxx_library(${target})
  target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/util/unwinder.c)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${map} LINKER:-z,nodelete LINKER:-z,now LINKER:--as-needed)
  if(NOT VEXT_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${map})
endfunction()

# The extensions that each provider looks up. Their plugins are loaded together with it.
set(VEXT_USES_vext-mr-cache vext-mmu-notify)

# vext_add_provider(NAME SOURCE...): a plugin that provides the extension NAME, and declares so. It
# exports nothing: it registers itself when loaded.
function(vext_add_provider name)
  set(uses ${VEXT_USES_${name}})
  list(TRANSFORM uses REPLACE ".+" "IBV_EXT_USES(\"\\0\")")
  list(JOIN uses "\n" uses)
  set(manifest ${CMAKE_CURRENT_BINARY_DIR}/${name}-manifest.c)
  configure_file(${PROJECT_SOURCE_DIR}/providers/manifest.c.in ${manifest} @ONLY)

  add_library(${name} MODULE ${ARGN} ${manifest})
  vext_runtime_object(${name} ${PROJECT_SOURCE_DIR}/providers/provider.map)
  target_link_libraries(${name} PRIVATE ibverbs-ext)
  target_include_directories(${name} SYSTEM PRIVATE ${BOOST_INTRUSIVE_INCLUDE_DIR})
  set_target_properties(${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${VEXT_PLUGIN_SUBDIR})
  install(TARGETS ${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/${VEXT_PLUGIN_SUBDIR})
endfunction()
