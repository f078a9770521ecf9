// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Which changes to memory are reported, and which must not be.
#include <sys/shm.h>

#include "device.hpp"
#include "ring.hpp"

using namespace test;

namespace {

constexpr int dontneed_locked = 24; // MADV_DONTNEED_LOCKED, which older C libraries lack

// Four pages that are present and watched.
struct Watched : Pages {
	explicit Watched(int flags = private_anonymous, int fd = -1) : Pages(4, flags, fd)
	{
		fill();
		REQUIRE(device.watch(*this, 1) == 0);
	}

	void expect(size_t first, size_t pages = 1) const
	{
		expect_hint(device, 1, at(first), pages * page);
	}

	Device device;
};

void attach_segment(void *where)
{
	const int segment = shmget(IPC_PRIVATE, page, 0600);
	REQUIRE(shmat(segment, where, SHM_REMAP) == where);
	REQUIRE(shmctl(segment, IPC_RMID, nullptr) == 0);
}

void move_page(void *from, void *to, int flags = 0)
{
	REQUIRE(mremap(from, page, page, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to);
}

} // namespace

USER_TEST(munmap_is_reported)
{
	const Watched memory;
	REQUIRE(munmap(memory.at(1), page) == 0);
	memory.expect(1);
}

USER_TEST(map_fixed_is_reported)
{
	const Watched memory;
	REQUIRE(!error_of(
		mmap(memory.at(1), page, PROT_READ, private_anonymous | MAP_FIXED, -1, 0)));
	memory.expect(1);
}

USER_TEST(mremap_shrinking_is_reported)
{
	const Watched memory;
	REQUIRE(mremap(memory.at(0), 4 * page, page, 0) == memory.at(0));
	memory.expect(1, 3);
}

USER_TEST(mremap_onto_the_range_is_reported)
{
	const Watched memory;
	const Pages other(1);
	move_page(other.at(0), memory.at(2));
	memory.expect(2);
}

USER_TEST(mremap_away_is_reported)
{
	const Watched memory;
	const Pages other(1);
	move_page(memory.at(2), other.at(0));
	memory.expect(2);
}

USER_TEST(mremap_dontunmap_is_reported)
{
	const Watched memory;
	const Pages other(1);
	move_page(memory.at(2), other.at(0), MREMAP_DONTUNMAP);
	memory.expect(2);
}

USER_TEST(shrinking_the_heap_is_reported)
{
	const Device device;
	const auto step = static_cast<intptr_t>(2 * page);
	char *grown = static_cast<char *>(sbrk(step));
	char *last = grown + page + (-number(grown) % page);
	*last = 1;
	REQUIRE(device.watch(last, 1, 1) == 0);
	REQUIRE(!error_of(sbrk(-step)));
	expect_hint(device, 1, last, 1);
}

USER_TEST(madvise_dontneed_and_free_are_reported)
{
	for (const int advice : {MADV_DONTNEED, MADV_FREE}) {
		const Watched memory;
		REQUIRE(madvise(memory.at(1), page, advice) == 0);
		memory.expect(1);
	}
}

USER_TEST_SINCE(5, 18, madvise_dontneed_locked_is_reported)
{
	const Watched memory;
	REQUIRE(mlock(memory.at(0), memory.bytes()) == 0);
	REQUIRE(madvise(memory.at(1), page, dontneed_locked) == 0);
	memory.expect(1);
}

USER_TEST_SINCE(6, 13, madvise_guard_install_is_reported)
{
	constexpr int guard_install = 102;
	const Watched memory;
	REQUIRE(madvise(memory.at(1), page, guard_install) == 0);
	memory.expect(1);
}

USER_TEST(madvise_remove_is_reported)
{
	const Watched memory(MAP_SHARED | MAP_ANONYMOUS);
	REQUIRE(madvise(memory.at(1), page, MADV_REMOVE) == 0);
	memory.expect(1);
}

USER_TEST(madvise_by_io_uring_is_reported)
{
	Ring ring;
	const Watched memory;
	ring.advise(memory.at(1), MADV_DONTNEED);
	memory.expect(1);
}

USER_TEST(shmat_over_the_range_and_shmdt_are_reported)
{
	const Watched memory;
	attach_segment(memory.at(1));
	memory.expect(1);
	REQUIRE(shmdt(memory.at(1)) == 0);
	memory.expect(1);
}

USER_TEST(remap_file_pages_is_reported)
{
	const auto file = memory_file(4);
	const Watched memory(MAP_SHARED, file.get());
	REQUIRE(remap_file_pages(memory.at(1), page, 0, 3, 0) == 0);
	memory.expect(1);
}

USER_TEST(truncation_by_another_process_is_reported)
{
	for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
		const auto file = memory_file(4);
		const Watched memory(sharing, file.get());
		in_child([&] { REQUIRE(ftruncate(file.get(), 2 * page) == 0); });
		memory.expect(2, 2);
	}
}

USER_TEST(a_hole_punched_by_another_process_is_reported)
{
	for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
		const auto file = memory_file(4);
		const Watched memory(sharing, file.get());
		in_child([&] {
			REQUIRE(fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					  page, page) == 0);
		});
		memory.expect(1);
	}
}

TEST(paging_out_is_reported)
{
	require_guest();
	// Without swap, only a clean page of a real file can go. No other process maps this one.
	const vext::Fd file(open("/etc/passwd", O_RDONLY));
	const auto text = map(page, PROT_READ, MAP_PRIVATE, file.get());
	const Device device;
	REQUIRE(*static_cast<volatile char *>(text.addr()) != 0);
	REQUIRE(device.watch(text.addr(), page, 1) == 0);
	REQUIRE(eventually([&] {
		REQUIRE(madvise(text.addr(), page, MADV_PAGEOUT) == 0);
		return !device.quiet();
	}));
	expect_hint(device, 1, text.addr(), page);
}

TEST(merging_by_the_ksm_thread_is_reported)
{
	const kernel::Setting running("/sys/kernel/mm/ksm/run", "1");
	as_user([] {
		const Watched memory;
		REQUIRE(madvise(memory.at(0), memory.bytes(), MADV_MERGEABLE) == 0);
		REQUIRE(eventually([&] { return !memory.device.drain().empty(); }));
	});
}

TEST(discarding_a_hugetlb_page_is_reported)
{
	const HugePage huge;
	const Device device;
	*huge.start() = 1;
	REQUIRE(device.watch(huge.start() + page, page, 1) == 0);
	huge.discard();
	expect_hint(device, 1, huge.start() + page, page);
}

USER_TEST(pinning_zero_pages_is_reported_and_a_second_pin_is_not)
{
	Ring first, second;
	const Device device;
	const Pages pages(1);
	REQUIRE(*static_cast<volatile char *>(pages.at(0)) == 0);
	REQUIRE(device.watch(pages, 1) == 0);
	first.pin(pages);
	expect_hint(device, 1, pages.at(0), page);
	second.pin(pages);
	REQUIRE(device.quiet());
}

USER_TEST(a_first_touch_is_not_reported)
{
	const Device device;
	const Pages pages(4);
	REQUIRE(device.watch(pages, 1) == 0);
	pages.fill();
	REQUIRE(device.quiet());
}

USER_TEST(mprotect_is_not_reported)
{
	const Watched memory;
	for (const int protection : {PROT_READ, PROT_NONE, read_write})
		REQUIRE(mprotect(memory.at(1), page, protection) == 0);
	// Older kernels may copy the page at this write.
	if (linux_is_at_least(5, 19))
		memory.fill(2);
	REQUIRE(memory.device.quiet());
}

USER_TEST(clearing_soft_dirty_bits_is_not_reported)
{
	const Watched memory;
	kernel::write_file("/proc/self/clear_refs", "4");
	memory.fill(2);
	REQUIRE(memory.device.quiet());
}

USER_TEST(fork_and_a_write_to_pinned_pages_are_not_reported)
{
	Ring ring;
	const Watched memory;
	ring.pin(memory);
	const pid_t child = spawn(pause);
	memory.fill(2);
	REQUIRE(memory.device.quiet());
	REQUIRE(kill(child, SIGKILL) == 0 && fatal_signal(child) == SIGKILL);
}

USER_TEST(changes_in_a_forked_child_are_not_reported)
{
	const Watched memory;
	in_child([&] {
		memory.fill(2);
		memory.discard();
	});
	REQUIRE(memory.device.quiet());
}

// Nearer than this, the kernel itself widens the change.
USER_TEST(an_unmap_in_the_next_huge_page_is_not_reported)
{
	const Device device;
	const Pages pages(3 * huge_page / page);
	char *boundary = pages.at(0) + huge_page - number(pages.at(0)) % huge_page;
	boundary[-1] = boundary[0] = 1;
	REQUIRE(device.watch(boundary - page, page, 1) == 0);
	REQUIRE(munmap(boundary + page, page) == 0);
	REQUIRE(device.quiet());
}
