# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_add_preload(vext-preload preload.map
  adapter.cpp callers.cpp domain.cpp next.cpp system_calls.cpp verbs.cpp)
target_compile_definitions(vext-preload PRIVATE STANDS_IN_FOR_VERBS)
target_include_directories(vext-preload SYSTEM PRIVATE ${BOOST_INTRUSIVE_INCLUDE_DIR})
target_compile_options(vext-preload PRIVATE -fno-semantic-interposition)
add_dependencies(vext-preload vext-mmu-notify vext-mr-cache)
