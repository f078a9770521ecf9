# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_publish_headers(infiniband vext_mr_cache.h vext_mr_cache_stat.h)

vext_add_provider(vext-mr-cache
  cache.cpp
  hint_table.cpp
  hit.cpp
  holders.cpp
  index.cpp
  limits.cpp
  miss.cpp
  provider.cpp
  publisher.cpp
  quantity.cpp
  reaper.cpp
  registrar.cpp
  registry.cpp
  release.cpp
  statistics.cpp
  thread_slot.cpp)
