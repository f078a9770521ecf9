// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A job of two ranks that knows nothing of us. job.sh starts it, with one test at a time. The tests
// named control_* are run without `vext run`, and pass only if wrong bytes arrive.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include <vector>

#include <mpi.h>

#include "tests/matrix/grid.hpp"
#include "tests/matrix/machine.hpp"
#include "tests/support/cache.hpp"
#include "util/range.hpp"

using namespace test;
using vext::Range;

namespace {

// The registrations that the stack has made of this range.
Range counted;
std::atomic<int> registrations{0};

struct Job {
	Job()
	{
		REQUIRE(MPI_Init(nullptr, nullptr) == MPI_SUCCESS);
		MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	}
	~Job() { MPI_Finalize(); }

	void send(const void *buffer, size_t length) const
	{
		MPI_Send(buffer, static_cast<int>(length), MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
	}
	void receive(void *buffer, size_t length) const
	{
		MPI_Recv(buffer, static_cast<int>(length), MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD,
			 MPI_STATUS_IGNORE);
	}

	// Sends a new value in each page, from that rank to the other. Both learn if it arrived.
	bool moves_right_bytes(char *buffer, size_t length, int from)
	{
		messages++;
		for (size_t at = 0; at < length; at += page)
			*reinterpret_cast<uint64_t *>(buffer + at) = rank == from ? messages : 0;
		bool right = true;
		if (rank == from) {
			send(buffer, length);
			receive(&right, sizeof(right));
			return right;
		}
		receive(buffer, length);
		for (size_t at = 0; at < length; at += page)
			right &= *reinterpret_cast<uint64_t *>(buffer + at) == messages;
		send(&right, sizeof(right));
		return right;
	}

	int rank = 0;
	uint64_t messages = 0;
};

// How many of the changes that do not go through libc lead to wrong bytes, of six: each is made
// once by the sender and once by the receiver.
int count_wrong_after_changes()
{
	constexpr size_t length = 128 << 10;
	const std::function<long(char *, int)> changes[] = {
		[](char *addr, int) {
			return syscall(SYS_munmap, addr, length) ||
			       syscall(SYS_mmap, addr, length, long{PROT_READ | PROT_WRITE},
				       long{MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE}, -1L,
				       0L) == -1;
		},
		[](char *addr, int) { return syscall(SYS_madvise, addr, length, MADV_DONTNEED); },
		[](char *, int file) {
			return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
					 length);
		}};

	Job job;
	int wrong = 0;
	for (const auto &change : changes)
		for (const int changer : {0, 1}) {
			Buffer buffer(length);
			const vext::Fd file(memfd_create("buffer", 0));
			REQUIRE(ftruncate(file.get(), length) == 0);
			if (&change == &changes[2])
				buffer.map(MAP_SHARED, file.get());
			for (int i = 0; i < 4; i++)
				REQUIRE(job.moves_right_bytes(buffer.addr(), length, 0));
			REQUIRE(job.rank != changer || change(buffer.addr(), file.get()) == 0);
			wrong += !job.moves_right_bytes(buffer.addr(), length, 0);
		}
	return wrong;
}

// The first rank's side of the matrix. The other only answers.
class Sender final : public matrix::Subject {
public:
	~Sender() override { tell(false); }

	matrix::Use use(char *buffer, bool) override
	{
		counted = Range::of(buffer, matrix::buffer_length);
		registrations = 0;
		tell(true);
		const bool fresh = job_.moves_right_bytes(buffer, matrix::buffer_length, 0);
		return {registrations ? matrix::Use::miss : matrix::Use::hit, fresh};
	}

	static void answer()
	{
		Job job;
		const Buffer buffer(matrix::buffer_length);
		for (bool more = false; job.receive(&more, sizeof(more)), more;)
			job.moves_right_bytes(buffer.addr(), buffer.length(), 0);
	}

private:
	void tell(bool more) const { job_.send(&more, sizeof(more)); }

	Job job_;
};

} // namespace

// Every registration call of libibverbs ends in this one.
ibv_mr *ibv_reg_mr_iova2(ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
	static const auto real = reinterpret_cast<decltype(&ibv_reg_mr_iova2)>(
		dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_reg_mr_iova2"));
	registrations += counted.overlaps(Range::of(addr, length));
	return real(pd, addr, length, iova, access);
}

TEST(control_sends_wrong_bytes_after_each_change)
{
	assert_int_equal(count_wrong_after_changes(), 6);
}

TEST(changes_that_bypass_libc_send_right_bytes)
{
	assert_int_equal(count_wrong_after_changes(), 0);
}

// It lies inside a large mapping, and a neighbour in the same 2 MiB is sent in turn with it.
TEST(repeated_sends_register_at_most_three_times)
{
	constexpr size_t length = 64 << 10;
	Job job;
	const Buffer heap(4 * mebibyte);
	counted = Range::of(heap.addr(16), length);
	for (int i = 0; i < 60; i++)
		for (char *buffer : {heap.addr(16), heap.addr(64)})
			assert_true(job.moves_right_bytes(buffer, length, 0));
	assert_in_range(registrations, 1, 3);
}

TEST(matrix_has_no_stale_cell_and_caches_what_the_monitor_can_watch)
{
	need_root();
	const char *rank = std::getenv("OMPI_COMM_WORLD_RANK");
	if (rank && std::string_view(rank) == "1")
		return Sender::answer();
	matrix::on_prepared_machine([] {
		const bool watches_all = monitor() == VEXT_MONITOR_UMMUNOTIFY;
		Sender sender;
		bool right = true;
		matrix::measure_all(sender, [&](const matrix::Change &, const matrix::Kind &kind,
						const matrix::Cell &cell) {
			const bool watched =
				watches_all || matrix::userfaultfd_watches(kind.backing);
			right &= cell.verdict() == (watched ? "fresh" : "bypassed:never-hits");
		});
		return right;
	});
}
