/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The released layout of what abidiff cannot reach, as no exported symbol has its type: the tables,
 * their structs, the kernel's structs and the constants. Add lines; never change one.
 */
#include <infiniband/verbs_ext_driver.h>
#include <infiniband/vext_mmu_notify.h>
#include <infiniband/vext_mr_cache.h>
#include <infiniband/vext_mr_cache_stat.h>
#include <infiniband/vext_sa_notice.h>
#include <linux/ummunotify.h>

#define IS(name, value) _Static_assert((name) == (value), #name " has changed")

/* A member's offset and size, where pointers have 64 bits. */
#define AT(type, member, offset, bytes)                                                     \
	_Static_assert(sizeof(void *) != 8 ||                                               \
			       (offsetof(struct type, member) == (offset) &&                \
				sizeof(__typeof__(((struct type *)0)->member)) == (bytes)), \
		       #type "." #member " has moved")

/* The kernel's structs cannot grow either, and are the same for 32 bits. */
IS(sizeof(struct ummunotify_register_ioctl), 32);
IS(sizeof(struct ummunotify_event), 32);
IS(UMMUNOTIFY_EXCHANGE_FEATURES, _IOWR('U', 1, __u32));
IS(UMMUNOTIFY_REGISTER_REGION, _IOW('U', 2, __u64[4]));
IS(UMMUNOTIFY_UNREGISTER_REGION, _IOW('U', 3, __u64));
IS(UMMUNOTIFY_SEAL_REGION, _IOW('U', 4, __u64));

AT(ibv_ext_ops_header, size, 0, 4);
AT(ibv_ext_ops_header, version, 4, 4);

AT(ibv_ext_info, size, 0, 4);
AT(ibv_ext_info, flags, 4, 4);
AT(ibv_ext_info, version, 8, 4);
AT(ibv_ext_info, reserved, 12, 4);
AT(ibv_ext_info, name, 16, 8);
AT(ibv_ext_info, path, 24, 8);
AT(ibv_ext_info, error, 32, 8);

AT(ibv_ext_driver, size, 0, 4);
AT(ibv_ext_driver, flags, 4, 4);
AT(ibv_ext_driver, name, 8, 8);
AT(ibv_ext_driver, context_ops, 16, 8);
AT(ibv_ext_driver, device_ops, 24, 8);
AT(ibv_ext_driver, match, 32, 8);
AT(ibv_ext_driver, init, 40, 8);

AT(vext_mmu_channel_attr, size, 0, 4);
AT(vext_mmu_channel_attr, flags, 4, 4);

AT(vext_mmu_channel, size, 0, 4);
AT(vext_mmu_channel, flags, 4, 4);
AT(vext_mmu_channel, monitor, 8, 4);
AT(vext_mmu_channel, fd, 12, 4);
AT(vext_mmu_channel, generation, 16, 8);
AT(vext_mmu_channel, delay_ns, 24, 8);
AT(vext_mmu_channel, delays, 32, 8);
AT(vext_mmu_channel, mapping_calls, 40, 8);
AT(vext_mmu_channel, settled_at, 48, 8);

AT(vext_mmu_event, cookie, 0, 8);
AT(vext_mmu_event, addr, 8, 8);
AT(vext_mmu_event, length, 16, 8);
AT(vext_mmu_event, kind, 24, 4);
AT(vext_mmu_event, reserved, 28, 4);

AT(vext_mmu_pinner, size, 0, 4);
AT(vext_mmu_pinner, pin, 8, 8);
AT(vext_mmu_pinner, unpin, 16, 8);
AT(vext_mmu_pinner, arg, 24, 8);

AT(vext_mmu_notify_ops, header, 0, 8);
AT(vext_mmu_notify_ops, create_channel, 8, 8);
AT(vext_mmu_notify_ops, destroy_channel, 16, 8);
AT(vext_mmu_notify_ops, watch, 24, 8);
AT(vext_mmu_notify_ops, unwatch, 32, 8);
AT(vext_mmu_notify_ops, watch_pinned, 40, 8);
AT(vext_mmu_notify_ops, reg_mr, 48, 8);
AT(vext_mmu_notify_ops, dereg_mr, 56, 8);
AT(vext_mmu_notify_ops, read_events, 64, 8);
AT(vext_mmu_notify_ops, check, 72, 8);
AT(vext_mmu_notify_ops, settle, 80, 8);
AT(vext_mmu_notify_ops, probe_monitor, 88, 8);
AT(vext_mmu_notify_ops, monitor_name, 96, 8);
AT(vext_mmu_notify_ops, refusal_name, 104, 8);
AT(vext_mmu_notify_ops, seal, 112, 8);
AT(vext_mmu_notify_ops, settle_within, 120, 8);
AT(vext_mmu_notify_ops, confirm, 128, 8);
AT(vext_mmu_notify_ops, find_mapping, 136, 8);

AT(vext_mr, size, 0, 4);
AT(vext_mr, lkey, 4, 4);
AT(vext_mr, rkey, 8, 4);
AT(vext_mr, access, 12, 4);
AT(vext_mr, addr, 16, 8);
AT(vext_mr, length, 24, 8);
AT(vext_mr, mr, 32, 8);
AT(vext_mr, context, 40, 8);

AT(vext_mr_request, size, 0, 4);
AT(vext_mr_request, access, 4, 4);
AT(vext_mr_request, addr, 8, 8);
AT(vext_mr_request, length, 16, 8);

AT(vext_mr_registrar, size, 0, 4);
AT(vext_mr_registrar, reg, 8, 8);
AT(vext_mr_registrar, dereg, 16, 8);
AT(vext_mr_registrar, arg, 24, 8);
AT(vext_mr_registrar, reg_dmabuf, 32, 8);

AT(vext_mr_dmabuf_request, size, 0, 4);
AT(vext_mr_dmabuf_request, access, 4, 4);
AT(vext_mr_dmabuf_request, offset, 8, 8);
AT(vext_mr_dmabuf_request, length, 16, 8);
AT(vext_mr_dmabuf_request, iova, 24, 8);
AT(vext_mr_dmabuf_request, fd, 32, 4);

AT(vext_mr_extent, size, 0, 4);
AT(vext_mr_extent, addr, 8, 8);
AT(vext_mr_extent, length, 16, 8);
AT(vext_mr_extent, id, 24, 8);
AT(vext_mr_extent, flags, 32, 8);
IS(VEXT_MR_EXTENT_HOST, 1);

AT(vext_mr_source, size, 0, 4);
AT(vext_mr_source, name, 8, 8);
AT(vext_mr_source, arg, 16, 8);
AT(vext_mr_source, identify, 24, 8);
AT(vext_mr_source, export_dmabuf, 32, 8);

AT(vext_mr_source_ops, header, 0, 8);
AT(vext_mr_source_ops, magic, 8, 8);
AT(vext_mr_source_ops, source, 16, 8);

AT(vext_mr_cache_attr, size, 0, 4);
AT(vext_mr_cache_attr, flags, 4, 4);
AT(vext_mr_cache_attr, name, 8, 8);
AT(vext_mr_cache_attr, max_bytes, 16, 8);
AT(vext_mr_cache_attr, max_regions, 24, 8);
AT(vext_mr_cache_attr, registrar, 32, 8);
AT(vext_mr_cache_attr, max_idle_ms, 40, 8);
AT(vext_mr_cache_attr, max_device_idle_bytes, 48, 8);

AT(vext_mr_cache_stats, hits, 0, 8);
AT(vext_mr_cache_stats, misses, 8, 8);
AT(vext_mr_cache_stats, bypasses, 16, 8);
AT(vext_mr_cache_stats, invalidations, 24, 8);
AT(vext_mr_cache_stats, evictions, 32, 8);
AT(vext_mr_cache_stats, regions, 40, 8);
AT(vext_mr_cache_stats, pinned_bytes, 48, 8);
AT(vext_mr_cache_stats, idle_bytes, 56, 8);
AT(vext_mr_cache_stats, dead_bytes, 64, 8);
AT(vext_mr_cache_stats, max_bytes, 72, 8);
AT(vext_mr_cache_stats, max_regions, 80, 8);
AT(vext_mr_cache_stats, dereg_failures, 88, 8);
AT(vext_mr_cache_stats, monitor, 96, 4);
AT(vext_mr_cache_stats, flags, 100, 4);
AT(vext_mr_cache_stats, bypasses_by_reason, 104, 128);
AT(vext_mr_cache_stats, invalidations_by_reason, 232, 128);
AT(vext_mr_cache_stats, pds, 360, 8);
AT(vext_mr_cache_stats, pools, 368, 8);
AT(vext_mr_cache_stats, pool_bytes, 376, 8);
AT(vext_mr_cache_stats, device_bytes, 384, 8);
AT(vext_mr_cache_stats, device_idle_bytes, 392, 8);
AT(vext_mr_cache_stats, max_device_idle_bytes, 400, 8);
AT(vext_mr_cache_stats, merges, 408, 8);
AT(vext_mr_cache_stats, wasted_evictions, 416, 8);
AT(vext_mr_cache_stats, memlock_limit, 424, 8);

AT(vext_mr_slice, addr, 0, 8);
AT(vext_mr_slice, length, 8, 8);
AT(vext_mr_slice, pd, 16, 4);
AT(vext_mr_slice, access, 20, 4);
AT(vext_mr_slice, reserved, 24, 8);
_Static_assert(sizeof(struct vext_mr_slice) == 32, "slices form arrays");

AT(vext_mr_cache_ops, header, 0, 8);
AT(vext_mr_cache_ops, open, 8, 8);
AT(vext_mr_cache_ops, close, 16, 8);
AT(vext_mr_cache_ops, get, 24, 8);
AT(vext_mr_cache_ops, put, 32, 8);
AT(vext_mr_cache_ops, revoke, 40, 8);
AT(vext_mr_cache_ops, is_current, 48, 8);
AT(vext_mr_cache_ops, invalidate, 56, 8);
AT(vext_mr_cache_ops, flush, 64, 8);
AT(vext_mr_cache_ops, query, 72, 8);
AT(vext_mr_cache_ops, monitor_name, 80, 8);
AT(vext_mr_cache_ops, bypass_name, 88, 8);
AT(vext_mr_cache_ops, invalidation_name, 96, 8);
AT(vext_mr_cache_ops, is_registering, 104, 8);
AT(vext_mr_cache_ops, evict, 112, 8);
AT(vext_mr_cache_ops, add_pd, 120, 8);
AT(vext_mr_cache_ops, remove_pd, 128, 8);
AT(vext_mr_cache_ops, get_many, 136, 8);
AT(vext_mr_cache_ops, put_many, 144, 8);
AT(vext_mr_cache_ops, add_pool, 152, 8);
AT(vext_mr_cache_ops, remove_pool, 160, 8);
AT(vext_mr_cache_ops, add_source, 168, 8);
AT(vext_mr_cache_ops, remove_source, 176, 8);
AT(vext_mr_cache_ops, get_dmabuf, 184, 8);
AT(vext_mr_cache_ops, get_pieces, 192, 8);

AT(vext_mr_stat_file, magic, 0, 8);
AT(vext_mr_stat_file, version, 8, 4);
AT(vext_mr_stat_file, size, 12, 4);
AT(vext_mr_stat_file, id, 16, 8);
AT(vext_mr_stat_file, doorbell_inode, 24, 8);
AT(vext_mr_stat_file, doorbell_fd, 32, 4);
AT(vext_mr_stat_file, reserved, 36, 4);
AT(vext_mr_stat_file, name, 40, 256);
AT(vext_mr_stat_file, device, 296, 64);
AT(vext_mr_stat_file, sequence, 360, 8);
AT(vext_mr_stat_file, stats, 368, sizeof(struct vext_mr_cache_stats));

AT(ummunotify_register_ioctl, start, 0, 8);
AT(ummunotify_register_ioctl, end, 8, 8);
AT(ummunotify_register_ioctl, user_cookie, 16, 8);
AT(ummunotify_register_ioctl, flags, 24, 4);
AT(ummunotify_register_ioctl, reserved, 28, 4);

AT(ummunotify_event, type, 0, 4);
AT(ummunotify_event, flags, 4, 4);
AT(ummunotify_event, hint_start, 8, 8);
AT(ummunotify_event, hint_end, 16, 8);
AT(ummunotify_event, user_cookie_counter, 24, 8);

IS(IBV_EXTENSION_COMMON, 0);
IS(IBV_EXTENSION_VENDOR, 1);
IS(IBV_EXTENSION_OFA, 2);
IS(IBV_EXTENSION_RDMA_CM, 3);
IS(IBV_EXT_INFO_CONTEXT_OPS, 1);
IS(IBV_EXT_INFO_DEVICE_OPS, 2);
IS(IBV_EXT_INFO_DEVICE_SPECIFIC, 4);
IS(IBV_EXTENSION_BASE_SHIFT, 24);
IS(IBV_EXTENSION_MASK, 0xff000000);
IS(IBV_EXT_NAME_MAX, 64);
IS(IBV_EXT_MATCH_NONE, 0);
IS(IBV_EXT_MATCH_GENERIC, 1);
IS(IBV_EXT_MATCH_DEVICE, 2);
IS(IBV_EXT_LOG_ERROR, 1);
IS(IBV_EXT_LOG_INFO, 2);
IS(IBV_EXT_LOG_DEBUG, 3);
IS(VEXT_MONITOR_NONE, 0);
IS(VEXT_MONITOR_USERFAULTFD, 1);
IS(VEXT_MONITOR_UMMUNOTIFY, 2);
IS(VEXT_MONITOR_PAGEMAP, 3);
IS(VEXT_MMU_REFUSED_NOTHING, 0);
IS(VEXT_MMU_REFUSED_NO_MONITOR, 1);
IS(VEXT_MMU_REFUSED_UNMAPPED, 2);
IS(VEXT_MMU_REFUSED_MEMORY_KIND, 3);
IS(VEXT_MMU_REFUSED_DEVICE_MEMORY, 4);
IS(VEXT_MMU_REFUSED_FOREIGN, 5);
IS(VEXT_MMU_REFUSED_RESOURCES, 6);
IS(VEXT_MMU_REFUSED_UNSTABLE, 7);
IS(VEXT_MMU_REFUSED_FORK_TRACKING, 8);
IS(VEXT_MMU_REFUSED_NOISY, 9);
IS(VEXT_MMU_REFUSED_GPU_HMM, 10);
IS(VEXT_MMU_UNTRACKED_PINS, 4);
IS(VEXT_MMU_ORDERED_UNMAPS, 1);
IS(VEXT_MMU_AVOID_NOISE, 2);
IS(VEXT_MMU_CHANNEL_NEEDS_SETTLE, 1);
IS(VEXT_MMU_EVENT_CHANGED, 0);
IS(VEXT_MMU_EVENT_UNMAPPED, 1);
IS(VEXT_MMU_EVENT_MOVED, 2);
IS(VEXT_MMU_EVENT_DISCARDED, 3);
IS(VEXT_MMU_EVENT_GIVEN_UP, 4);
IS(VEXT_MR_CACHE_ORDERED_UNMAPS, 1);
IS(VEXT_MR_CACHE_FLUSH_ON_FORK, 2);
IS(VEXT_MR_CACHE_ON_DEVICE, 4);
IS(VEXT_MR_CACHE_KEEP_KEYS, 8);
IS(VEXT_MR_CACHE_UNTRACKED, 16);
IS(VEXT_MR_COVER, 1);
IS(VEXT_MR_LOOKUP, 2);
IS(VEXT_MR_EXCLUSIVE, 4);
IS(VEXT_MR_TIGHT, 8);
IS(VEXT_MR_BYPASS_NO_MONITOR, 0);
IS(VEXT_MR_BYPASS_UNMAPPED, 1);
IS(VEXT_MR_BYPASS_MEMORY_KIND, 2);
IS(VEXT_MR_BYPASS_DEVICE_MEMORY, 3);
IS(VEXT_MR_BYPASS_FOREIGN, 4);
IS(VEXT_MR_BYPASS_RESOURCES, 5);
IS(VEXT_MR_BYPASS_UNSTABLE, 6);
IS(VEXT_MR_BYPASS_FORK_TRACKING, 7);
IS(VEXT_MR_BYPASS_ACCESS, 8);
IS(VEXT_MR_BYPASS_LIMIT, 9);
IS(VEXT_MR_BYPASS_ADMISSION, 10);
IS(VEXT_MR_BYPASS_GPU_HMM, 11);
IS(VEXT_MR_INVALIDATED_CHANGED, 0);
IS(VEXT_MR_INVALIDATED_UNMAPPED, 1);
IS(VEXT_MR_INVALIDATED_MOVED, 2);
IS(VEXT_MR_INVALIDATED_DISCARDED, 3);
IS(VEXT_MR_INVALIDATED_BY_CALL, 4);
IS(VEXT_MR_INVALIDATED_REVOKED, 5);
IS(VEXT_MR_CACHE_NAME_MAX, 256);
IS(VEXT_MR_CACHE_MAX_PDS, 1024);
IS(VEXT_MR_CACHE_MAX_SOURCES, 8);
IS(VEXT_MR_SOURCE_NAME_MAX, 64);
IS(VEXT_MR_SOURCE_MAGIC, 0x656372756f737876);
IS(VEXT_MR_MAX_REASONS, 16);
IS(VEXT_MR_STAT_MAGIC, 0x7461747374786576);
IS(VEXT_MR_STAT_VERSION, 1);
IS(VEXT_MR_STAT_DOORBELL_MODE, 438);
IS(UMMUNOTIFY_EVENT_TYPE_INVAL, 0);
IS(UMMUNOTIFY_EVENT_TYPE_LAST, 1);
IS(UMMUNOTIFY_EVENT_FLAG_HINT, 1);
IS(UMMUNOTIFY_FEATURE_REGISTER_FLAGS, 1);
IS(UMMUNOTIFY_FEATURE_SEAL, 2);
IS(UMMUNOTIFY_REGISTER_ORDINARY, 1);

AT(vext_sa_event_channel, size, 0, 4);
AT(vext_sa_event_channel, fd, 4, 4);

AT(vext_sa_id, size, 0, 4);
AT(vext_sa_id, flags, 4, 4);
AT(vext_sa_id, channel, 8, 8);
AT(vext_sa_id, context, 16, 8);
AT(vext_sa_id, ca_name, 24, 8);
AT(vext_sa_id, trap_number, 32, 2);
AT(vext_sa_id, port_num, 34, 1);

AT(vext_sa_event, size, 0, 4);
AT(vext_sa_event, status, 4, 4);
AT(vext_sa_event, id, 8, 8);
AT(vext_sa_event, context, 16, 8);
AT(vext_sa_event, raw, 24, 80);
AT(vext_sa_event, issuer_gid, 104, 16);
AT(vext_sa_event, producer_type, 120, 4);
AT(vext_sa_event, trap_number, 124, 2);
AT(vext_sa_event, issuer_lid, 126, 2);
AT(vext_sa_event, gid, 128, 16);
AT(vext_sa_event, gid2, 144, 16);
AT(vext_sa_event, key, 160, 8);
AT(vext_sa_event, qp, 168, 4);
AT(vext_sa_event, qp2, 172, 4);
AT(vext_sa_event, attr_mod, 176, 4);
AT(vext_sa_event, attr_id, 180, 2);
AT(vext_sa_event, lid, 182, 2);
AT(vext_sa_event, lid2, 184, 2);
AT(vext_sa_event, port_num, 186, 1);
AT(vext_sa_event, method, 187, 1);
AT(vext_sa_event, sl, 188, 1);
AT(vext_sa_event, type, 189, 1);

AT(vext_sa_notice_ops, header, 0, 8);
AT(vext_sa_notice_ops, create_event_channel, 8, 8);
AT(vext_sa_notice_ops, destroy_event_channel, 16, 8);
AT(vext_sa_notice_ops, register_inform_info, 24, 8);
AT(vext_sa_notice_ops, register_by_name, 32, 8);
AT(vext_sa_notice_ops, free_id, 40, 8);
AT(vext_sa_notice_ops, get_event, 48, 8);
AT(vext_sa_notice_ops, ack_event, 56, 8);

IS(VEXT_SA_NOTICE_SIZE, 80);
IS(VEXT_SA_MAX_IDS, 128);
IS(VEXT_SA_TRAP_GID_IN_SERVICE, 64);
IS(VEXT_SA_TRAP_GID_OUT_OF_SERVICE, 65);
IS(VEXT_SA_TRAP_MCAST_CREATED, 66);
IS(VEXT_SA_TRAP_MCAST_DELETED, 67);
IS(VEXT_SA_TRAP_LINK_STATE, 128);
IS(VEXT_SA_TRAP_LINK_INTEGRITY, 129);
IS(VEXT_SA_TRAP_BUFFER_OVERRUN, 130);
IS(VEXT_SA_TRAP_FLOW_CONTROL, 131);
IS(VEXT_SA_TRAP_BAD_M_KEY, 256);
IS(VEXT_SA_TRAP_BAD_P_KEY, 257);
IS(VEXT_SA_TRAP_BAD_Q_KEY, 258);
IS(VEXT_SA_TRAP_ALL, 65535);
IS(VEXT_SA_ID_DEFERRED, 1);
