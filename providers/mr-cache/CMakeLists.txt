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

vext_man_page(vext_mr_cache.7)
vext_man_page(vext_mr_cache_flush.3 vext_mr_cache_invalidate)
vext_man_page(vext_mr_cache_get.3 vext_mr_cache_is_current vext_mr_cache_put vext_mr_cache_revoke)
vext_man_page(vext_mr_cache_open.3 vext_mr_cache_close vext_mr_cache_is_registering)
vext_man_page(vext_mr_cache_query.3
  vext_mr_cache_bypass_name vext_mr_cache_invalidation_name vext_mr_cache_monitor_name)
