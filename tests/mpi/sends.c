/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A job of two ranks that needs nothing but an MPI, so that it can be built on any. It lists its
 * libraries. Then it prints how many of six messages were wrong after a change that bypasses libc,
 * and how often each rank registered a buffer that was sent 60 times.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <mpi.h>

enum {
	LENGTH = 256 << 10,
	STRIDE = 4096
};

static int rank, registrations;
static char *counted;

/* Every registration call of libibverbs ends in this one. */
void *ibv_reg_mr_iova2(void *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
	__typeof__(&ibv_reg_mr_iova2) real = NULL;

	*(void **)&real = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD), __func__);
	registrations +=
		counted && (char *)addr < counted + LENGTH && counted < (char *)addr + length;
	return real(pd, addr, length, iova, access);
}

/* Sends a new value in each page. Both ranks learn whether it went wrong. */
static int goes_wrong(char *buffer)
{
	static char value;
	int wrong = 0;

	value++;
	for (size_t at = 0; at < LENGTH; at += STRIDE)
		buffer[at] = (char)(rank ? 0 : value);
	if (rank == 0)
		MPI_Send(buffer, LENGTH, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
	else
		MPI_Recv(buffer, LENGTH, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	for (size_t at = 0; at < LENGTH; at += STRIDE)
		wrong |= buffer[at] != value;
	MPI_Bcast(&wrong, 1, MPI_INT, 1, MPI_COMM_WORLD);
	return wrong;
}

static char *map(void *addr, long flags, long fd)
{
	return (char *)syscall(SYS_mmap, addr, (long)LENGTH, (long)(PROT_READ | PROT_WRITE), flags,
			       fd, 0L);
}

static int count_wrong_after_changes(void)
{
	const long anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
	int wrong = 0;

	for (int round = 0; round < 6; round++) {
		const int way = round / 2, file = memfd_create("buffer", 0);

		if (ftruncate(file, LENGTH))
			MPI_Abort(MPI_COMM_WORLD, 2);
		char *buffer = way == 2 ? map(NULL, MAP_SHARED, file) : map(NULL, anonymous, -1);

		for (int i = 0; i < 4; i++)
			wrong += goes_wrong(buffer);
		if (rank == round % 2 && way == 0)
			map(buffer, anonymous | MAP_FIXED, -1);
		if (rank == round % 2 && way == 1)
			syscall(SYS_madvise, buffer, (long)LENGTH, MADV_DONTNEED);
		if (rank == round % 2 && way == 2)
			fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, LENGTH);
		wrong += goes_wrong(buffer);
	}
	return wrong;
}

static int print_library(struct dl_phdr_info *object, size_t size, void *arg)
{
	(void)size, (void)arg;
	printf("library %s\n", object->dlpi_name);
	return 0;
}

static void give_up(int number)
{
	static const char text[] = "MPI_Finalize hangs\n";

	(void)number;
	_exit(write(STDOUT_FILENO, text, sizeof(text) - 1) > 0 ? 1 : 2);
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	int wrong = count_wrong_after_changes();

	counted = map(NULL, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	for (int i = 0; i < 60; i++)
		wrong += goes_wrong(counted);
	int each[2];

	MPI_Gather(&registrations, 1, MPI_INT, each, 1, MPI_INT, 0, MPI_COMM_WORLD);
	if (rank == 0) {
		dl_iterate_phdr(print_library, NULL);
		for (int i = 0; i < 2; i++)
			printf("rank %d: %d wrong, %d registrations\n", i, wrong, each[i]);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	signal(SIGALRM, give_up);
	alarm(20);
	return MPI_Finalize();
}
