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
