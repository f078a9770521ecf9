# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_publish_headers(infiniband vext_mmu_notify.h)

vext_add_provider(vext-mmu-notify
  channel.cpp
  hub.cpp
  monitors/mapping_bounds.cpp
  monitors/none.cpp
  monitors/ummunotify.cpp
  monitors/userfaultfd/discards.cpp
  monitors/userfaultfd/followed_mappings.cpp
  monitors/userfaultfd/gpu_hmm.cpp
  monitors/userfaultfd/mapping_counter.cpp
  monitors/userfaultfd/mapping_table.cpp
  monitors/userfaultfd/monitor.cpp
  monitors/userfaultfd/proc_maps.cpp
  monitors/userfaultfd/reader.cpp
  monitors/userfaultfd/reader_link.cpp
  monitors/userfaultfd/self_test.cpp
  monitors/userfaultfd/userfaultfd.cpp
  monitors/userfaultfd/watches.cpp
  provider.cpp)
target_include_directories(vext-mmu-notify PRIVATE .)

vext_man_page(vext_mmu_notify.7)
vext_man_page(vext_mmu_notify_create_channel.3
  vext_mmu_notify_destroy_channel vext_mmu_notify_monitor_name vext_mmu_notify_probe_monitor)
vext_man_page(vext_mmu_notify_read_events.3
  vext_mmu_notify_check vext_mmu_notify_confirm vext_mmu_notify_settle vext_mmu_notify_settle_within)
vext_man_page(vext_mmu_notify_watch.3 vext_mmu_notify_dereg_mr vext_mmu_notify_find_mapping
  vext_mmu_notify_refusal_name
  vext_mmu_notify_reg_mr vext_mmu_notify_seal vext_mmu_notify_unwatch vext_mmu_notify_watch_pinned)
