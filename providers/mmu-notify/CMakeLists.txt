# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_publish_headers(infiniband vext_mmu_notify.h)

vext_add_provider(vext-mmu-notify
  channel.cpp
  followed_mappings.cpp
  monitor_none.cpp
  monitor_ummunotify.cpp
  monitor_userfaultfd.cpp
  proc_maps.cpp
  provider.cpp
  subscription.cpp
  userfaultfd.cpp)

vext_man_page(vext_mmu_notify.7)
vext_man_page(vext_mmu_notify_create_channel.3
  vext_mmu_notify_destroy_channel vext_mmu_notify_monitor_name vext_mmu_notify_probe_monitor)
vext_man_page(vext_mmu_notify_read_events.3 vext_mmu_notify_check vext_mmu_notify_settle)
vext_man_page(vext_mmu_notify_watch.3 vext_mmu_notify_dereg_mr vext_mmu_notify_refusal_name
  vext_mmu_notify_reg_mr vext_mmu_notify_unwatch vext_mmu_notify_watch_pinned)
