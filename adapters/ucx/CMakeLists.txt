# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# It serves several versions of UCX, so it uses the headers of none and links none.
vext_add_preload(vext-ucx-preload preload.map
  cache.cpp layout_check.cpp library.cpp preload.cpp process.cpp watcher.cpp)
target_compile_options(vext-ucx-preload PRIVATE -fno-semantic-interposition)
add_dependencies(vext-ucx-preload vext-mmu-notify)
