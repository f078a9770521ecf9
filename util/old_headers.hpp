// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the headers of RHEL 8 or Debian 11 lack. A program that was built there may well run on a
// kernel that has it all, as in a container.
#pragma once

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef CLOSE_RANGE_UNSHARE
#define CLOSE_RANGE_UNSHARE (1U << 1)
#endif
#ifndef SYS_close_range
#define SYS_close_range __NR_close_range
#endif

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

#ifndef SYS_process_madvise
#define SYS_process_madvise 440 // on every architecture but Alpha and MIPS
#endif

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

#ifndef UFFD_FEATURE_WP_ASYNC
#define UFFD_FEATURE_WP_ASYNC (1 << 15)
#endif

#ifndef UFFDIO_CONTINUE
struct uffdio_continue {
	uffdio_range range;
	__u64 mode;
	__s64 mapped;
};
#define UFFDIO_CONTINUE _IOWR(UFFDIO, 0x07, uffdio_continue)
#define UFFDIO_CONTINUE_MODE_DONTWAKE 1
#endif

#if !__GLIBC_PREREQ(2, 30)
inline pid_t gettid()
{
	return static_cast<pid_t>(syscall(SYS_gettid));
}
#endif
