// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Counts each address space's mapping calls, and its calls that may change a followed mapping
// without an event. It refuses nothing.
//
// These are LSM programs because the kernel skips a tracing program while another run of it is
// preempted. It runs a hook's programs until one refuses, and then the call does nothing.
#include <linux/bpf.h>
#include <linux/ioctl.h>
#include <linux/magic.h>
#include <linux/userfaultfd.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "providers/mmu-notify/counter/layout.h"

// <linux/shm.h> does not compile for BPF.
#define SHM_REMAP 040000

// libbpf finds these members in the running kernel.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct task_struct {
	struct mm_struct *mm;
};
struct userfaultfd_ctx {
	struct mm_struct *mm;
};
struct qstr {
	const unsigned char *name;
};
struct super_block {
	unsigned long s_magic;
};
struct dentry {
	struct qstr d_name;
	struct super_block *d_sb;
};
struct path {
	struct dentry *dentry;
};
struct file {
	struct path f_path;
	void *private_data;
};
#pragma clang attribute pop

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct vext_counter_table));
} vext_counters SEC(".maps");

// Random, and in a map that is not pinned.
const volatile __u64 secret[3] = {};

// The key is the address space itself: a process ID depends on the namespace, and CLONE_VM gives
// one address space several. As a secret is added first, any address is as likely as any other to
// give a slot.
static __always_inline int add(__u64 key, __u64 amount)
{
	__u64 hash = (key + secret[0]) * (secret[1] | 1);
	hash = (hash ^ hash >> 32) * (secret[2] | 1);
	const __u64 slot = hash >> (64 - VEXT_COUNTER_SLOT_BITS);
	const __u32 only = 0;
	struct vext_counter_table *table = bpf_map_lookup_elem(&vext_counters, &only);
	if (table)
		__sync_fetch_and_add(&table->slots[slot].calls, amount);
	return 0;
}

static __always_inline __u64 callers_key(void)
{
	// The verifier does not multiply pointers, but takes a difference of two for a number.
	__u64 key = (__u64)bpf_get_current_task_btf()->mm - (__u64)secret;
	asm volatile("" : "+r"(key));
	return key;
}

// Whoever has a userfaultfd can use it, but it acts on the address space that made it.
static __always_inline __u64 userfaultfds_key(const struct file *file)
{
	const struct userfaultfd_ctx *context = BPF_CORE_READ(file, private_data);
	// What a helper reads is a number, from which no pointer can be subtracted.
	const volatile void *pointer = secret;
	__u64 number = 0;
	bpf_probe_read_kernel(&number, sizeof(number), &pointer);
	return (__u64)BPF_CORE_READ(context, mm) - number;
}

static __always_inline int is_userfaultfd(const struct file *file)
{
	const struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
	char name[16] = {};
	bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(dentry, d_name.name));
	return BPF_CORE_READ(dentry, d_sb, s_magic) == ANON_INODE_FS_MAGIC &&
	       !bpf_strncmp(name, sizeof(name), "[userfaultfd]");
}

// mmap, mremap, brk and shmat all pass this hook, with the mmap lock held for writing.
SEC("lsm/mmap_addr")
int vext_count(void *arguments __attribute__((unused)))
{
	return add(callers_key(), 1);
}

SEC("lsm/shm_shmat")
int vext_shmat(const __u64 *arguments)
{
	const __u32 flags = arguments[2];
	return flags & SHM_REMAP ? add(callers_key(), VEXT_COUNTER_SILENT_CALL) : 0;
}

// Older kernels let any userfaultfd unregister the monitor's mappings. The monitor's own calls have
// their argument at an odd address.
SEC("lsm/file_ioctl")
int vext_ioctl(const __u64 *arguments)
{
	const struct file *file = (const struct file *)arguments[0];
	const __u32 request = arguments[1];
	if (request != UFFDIO_UNREGISTER || arguments[2] & 1 || !is_userfaultfd(file))
		return 0;
	return add(userfaultfds_key(file), VEXT_COUNTER_SILENT_CALL);
}

char licence[] SEC("license") = "Dual BSD/GPL";
