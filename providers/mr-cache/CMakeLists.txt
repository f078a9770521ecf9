# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_publish_headers(infiniband vext_mr_cache.h vext_mr_cache.hpp vext_mr_cache_stat.h)

vext_add_provider(vext-mr-cache
  cache.cpp failures.cpp look_up.cpp miss.cpp pds_and_pools.cpp provider.cpp registrar.cpp worker.cpp
  policy/evictor.cpp policy/limits.cpp policy/pressure.cpp policy/releaser.cpp policy/widening.cpp
  source/device.cpp source/dmabuf.cpp source/host.cpp source/pagemap.cpp
  source/reports.cpp source/sources.cpp source/surroundings.cpp
  stats/publisher.cpp stats/statistics.cpp
  store/hint_table.cpp store/index.cpp store/store.cpp)
target_include_directories(vext-mr-cache PRIVATE .)

vext_man_page(vext_mr_cache.7)
vext_man_page(vext_mr_cache_add_pd.3 vext_mr_cache_remove_pd)
vext_man_page(vext_mr_cache_add_pool.3 vext_mr_cache_get_pieces vext_mr_cache_remove_pool)
vext_man_page(vext_mr_cache_add_source.3 vext_mr_cache_remove_source)
vext_man_page(vext_mr_cache_cxx.7)
vext_man_page(vext_mr_cache_flush.3 vext_mr_cache_evict vext_mr_cache_invalidate)
vext_man_page(vext_mr_cache_get.3 vext_mr_cache_is_current vext_mr_cache_put vext_mr_cache_revoke)
vext_man_page(vext_mr_cache_get_dmabuf.3)
vext_man_page(vext_mr_cache_get_many.3 vext_mr_cache_put_many)
vext_man_page(vext_mr_cache_open.3 vext_mr_cache_close vext_mr_cache_is_registering)
vext_man_page(vext_mr_cache_query.3
  vext_mr_cache_bypass_name vext_mr_cache_invalidation_name vext_mr_cache_monitor_name)
