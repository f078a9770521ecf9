/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The map that vext-bpf's programs write and every user may read. docs/internals/architecture.md
 * has the protocol. */
#pragma once

#include <linux/types.h>

/* It changes with this layout, and with what is counted. */
#define VEXT_COUNTER_VERSION 2

/* One for each program. */
#define VEXT_COUNTER_LINKS 3

/*
 * A mapping call adds 1. A call that may change a followed mapping without an event adds this,
 * before it takes effect.
 */
#define VEXT_COUNTER_SILENT_CALL (1ULL << 40)

#define VEXT_COUNTER_SLOT_BITS 12
#define VEXT_COUNTER_SLOTS (1 << VEXT_COUNTER_SLOT_BITS)

/* A cache line each, so that other processes' mapping calls do not slow a hit. */
struct vext_counter_slot {
	__u64 calls;
	__u64 unused[7];
};

struct vext_counter_table {
	__u32 version;
	__u32 link_ids[VEXT_COUNTER_LINKS]; /* of the links that keep this table counting */
	__u64 unused[6];
	struct vext_counter_slot slots[VEXT_COUNTER_SLOTS];
};
