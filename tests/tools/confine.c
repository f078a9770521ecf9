/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* confine ERRNO|kill userfaultfd|io_uring|shmget COMMAND...: runs a command under a filter. */
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int confine(unsigned call, unsigned verdict)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, verdict),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = {sizeof(code) / sizeof(code[0]), code};

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

int main(int argc, char **argv)
{
	unsigned call, verdict = SECCOMP_RET_KILL_PROCESS;

	if (argc < 4)
		return 125;
	call = strcmp(argv[2], "userfaultfd") == 0 ? SYS_userfaultfd : SYS_io_uring_setup;
#ifdef SYS_shmget
	if (strcmp(argv[2], "shmget") == 0)
		call = SYS_shmget;
#endif
	if (strcmp(argv[1], "kill") != 0)
		verdict = SECCOMP_RET_ERRNO | (unsigned)strtoul(argv[1], NULL, 10);
	/* A container has no such capability, with which pagemap would serve. */
	prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN);
	if (!confine(call, verdict))
		execv(argv[3], argv + 3);
	perror("confine");
	return 125;
}
