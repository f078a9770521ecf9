// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Ways in which caches have missed that a buffer changed.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <array>
#include <cstring>
#include <thread>
#include <vector>

#include <liburing.h>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

// The change must make the old key stale, and the cache must not be.
void expect_fresh_after(Buffer &buffer, const std::function<void()> &change)
{
	Pins pins;
	Cache cache(pins);
	ibv_mr *plain = pins.device->reg(buffer.addr(), buffer.length(), local);
	assert_true(cache.fresh(buffer) && cache.fresh(buffer));
	change();
	assert_true(cache.fresh(buffer));
	assert_false(
		moves_current_bytes(*pins.device, plain->lkey, buffer.addr(), buffer.length()));
	assert_int_equal(pins.device->dereg(plain), 0);
}

void churn_the_allocator(Cache &cache)
{
	for (const size_t size : {size_t{100} << 10, 3 * mebibyte})
		for (int round = 0; round < 4; round++) {
			std::array<void *, 4> blocks{};
			for (void *&block : blocks) {
				block = std::malloc(size);
				REQUIRE(cache.fresh(static_cast<char *>(block) + size / 2,
						    4 * page));
			}
			for (void *block : blocks)
				std::free(block);
			if (!sanitized)
				malloc_trim(0);
		}
}

} // namespace

TEST(one_address_mapped_over_and_over_is_always_fresh)
{
	admit_everything();
	for (const unsigned flags : {0U, unsigned{VEXT_MR_CACHE_ORDERED_UNMAPS}}) {
		Pins pins;
		Cache cache(pins, {.flags = flags});
		Buffer buffer(page);
		for (size_t i = 0; i < operations(4000); i++) {
			assert_true(cache.fresh(buffer) && cache.fresh(buffer));
			if (i % 8)
				buffer.remap();
			else
				std::thread([&] { buffer.remap(); }).join();
		}
		assert_true(cache.stats().hits > 0);
	}
}

TEST(allocator_trims_and_discards_are_seen)
{
	admit_everything();
	Pins pins;
	Cache cache(pins);
	churn_the_allocator(cache);
	const uint64_t in_main_arena = cache.stats().invalidations;
	std::thread([&] { churn_the_allocator(cache); }).join();
	// A sanitizer's allocator holds on to freed memory.
	assert_true(sanitized || (in_main_arena && cache.stats().invalidations > in_main_arena));
}

TEST(a_mapping_replaced_without_munmap_is_fresh)
{
	Buffer buffer, other;
	const size_t length = buffer.length();
	const auto move = [&](const Buffer &from, const Buffer &to, int flags) {
		REQUIRE(mremap(from.addr(), length, length, MREMAP_MAYMOVE | MREMAP_FIXED | flags,
			       to.addr()) == to.addr());
	};
	expect_fresh_after(buffer, [&] { buffer.map(); });
	expect_fresh_after(buffer, [&] { move(other, buffer, 0); });
	expect_fresh_after(buffer, [&] { move(buffer, other, MREMAP_DONTUNMAP); });
	expect_fresh_after(buffer, [&] {
		move(buffer, other, 0);
		buffer.map();
	});
	expect_fresh_after(buffer, [&] {
		REQUIRE(mremap(buffer.addr(), length, page, 0) == buffer.addr());
		REQUIRE(mremap(buffer.addr(), page, length, 0) == buffer.addr());
	});
}

TEST(memory_that_was_moved_is_watched_at_its_new_address)
{
	Pins pins;
	Cache cache(pins);
	Buffer from, to;
	assert_true(cache.fresh(from));
	assert_ptr_equal(mremap(from.addr(), from.length(), to.length(),
				MREMAP_MAYMOVE | MREMAP_FIXED, to.addr()),
			 to.addr());
	assert_true(cache.fresh(to) && cache.has(to));
	to.remap();
	assert_true(cache.fresh(to));
}

TEST(sysv_detach_and_attach_is_fresh)
{
	Buffer buffer;
	const auto attach = [&] {
		const int id = shmget(IPC_PRIVATE, buffer.length(), 0600);
		REQUIRE(shmat(id, buffer.addr(), 0) == buffer.addr() &&
			!shmctl(id, IPC_RMID, nullptr));
	};
	expect_fresh_after(buffer, [&] {
		buffer.unmap();
		attach();
	});
	expect_fresh_after(buffer, [&] {
		REQUIRE(shmdt(buffer.addr()) == 0);
		attach();
	});
}

TEST(a_segment_attached_over_a_buffer_is_fresh)
{
	Buffer buffer;
	expect_fresh_after(buffer, [&] { buffer.attach_segment(); });
}

TEST(a_segment_attached_over_the_end_of_a_buffer_is_fresh)
{
	Buffer buffer;
	expect_fresh_after(buffer, [&] {
		const int id = shmget(IPC_PRIVATE, page, 0600);
		REQUIRE(shmat(id, buffer.addr(3), SHM_REMAP) == buffer.addr(3) &&
			!shmctl(id, IPC_RMID, nullptr));
	});
}

// Once the new mapping is followed, no probe could tell that it is not the old one.
TEST(a_silent_change_is_not_hidden_by_a_miss_in_the_new_mapping)
{
	Pins pins;
	Cache cache(pins);
	Buffer buffer;
	assert_true(cache.fresh(buffer.addr(), page) && cache.has(buffer.addr(), page));
	buffer.attach_segment();
	buffer.remap();
	assert_true(cache.fresh(buffer.addr(2), page) && cache.has(buffer.addr(2), page));
	assert_true(cache.fresh(buffer.addr(), page));
}

TEST(a_cached_buffer_that_is_moved_over_such_a_segment_is_fresh)
{
	Pins pins;
	Cache cache(pins);
	Buffer buffer, other;
	assert_true(cache.fresh(buffer) && cache.fresh(other));
	buffer.attach_segment();
	assert_ptr_equal(mremap(other.addr(), other.length(), other.length(),
				MREMAP_MAYMOVE | MREMAP_FIXED, buffer.addr()),
			 buffer.addr());
	assert_true(cache.fresh(buffer));
}

TEST(a_buffer_that_another_userfaultfd_has_unregistered_is_fresh)
{
	Buffer buffer;
	expect_fresh_after(buffer, [&] {
		const int theirs =
			static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
		uffdio_api api{UFFD_API, 0, 0};
		uffdio_range range{reinterpret_cast<uintptr_t>(buffer.addr()), buffer.length()};
		REQUIRE(!ioctl(theirs, UFFDIO_API, &api));
		// Later kernels refuse.
		REQUIRE(!ioctl(theirs, UFFDIO_UNREGISTER, &range) || errno == EINVAL);
		close(theirs);
		REQUIRE(!madvise(buffer.addr(), buffer.length(), MADV_DONTNEED));
	});
}

TEST(a_buffer_whose_mapping_is_split_later_still_hits_and_is_fresh)
{
	Pins pins;
	Cache cache(pins);
	Buffer buffer(16 * page);
	assert_true(cache.fresh(buffer));
	for (const size_t place : {3, 9, 15}) {
		assert_int_equal(madvise(buffer.addr(place), page, MADV_DONTDUMP), 0);
		assert_true(cache.fresh(buffer) && cache.fresh(buffer));
	}
	assert_int_equal(pins.regs, 1);
	buffer.attach_segment();
	assert_true(cache.fresh(buffer));
}

TEST(changes_that_bypass_libc_are_seen)
{
	Buffer buffer;
	expect_fresh_after(buffer, [&] {
		REQUIRE(syscall(SYS_munmap, buffer.addr(), buffer.length()) == 0);
		buffer.map();
	});
	expect_fresh_after(buffer, [&] {
		REQUIRE(syscall(SYS_madvise, buffer.addr(1), page, MADV_DONTNEED) == 0);
	});
	expect_fresh_after(buffer, [&] {
		io_uring ring{};
		io_uring_cqe *done = nullptr;
		REQUIRE(io_uring_queue_init(1, &ring, 0) == 0);
		io_uring_prep_madvise(io_uring_get_sqe(&ring), buffer.addr(),
				      static_cast<off_t>(page), MADV_DONTNEED);
		REQUIRE(io_uring_submit(&ring) == 1);
		REQUIRE(eventually([&] { return !io_uring_peek_cqe(&ring, &done); }) && !done->res);
		io_uring_queue_exit(&ring);
	});
}

TEST(another_process_truncating_or_punching_is_seen)
{
	for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
		Buffer buffer;
		const auto length = static_cast<off_t>(buffer.length());
		const int file = memfd_create("buffer", MFD_CLOEXEC);
		assert_int_equal(ftruncate(file, length), 0);
		buffer.map(sharing, file);
		expect_fresh_after(buffer, [&] {
			in_child([&] { REQUIRE(!ftruncate(file, 0) && !ftruncate(file, length)); });
		});
		if (sharing == MAP_SHARED)
			expect_fresh_after(buffer, [&] {
				in_child([&] {
					REQUIRE(!fallocate(
						file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
						length));
				});
			});
		close(file);
	}
}

TEST(a_discarded_page_can_be_read_written_and_filled_by_the_kernel)
{
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	const int source = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
	assert_true(cache.fresh(buffer));
	assert_int_equal(madvise(buffer.addr(), buffer.length(), MADV_DONTNEED), 0);
	assert_int_equal(*static_cast<volatile char *>(buffer.addr(0)), 0);
	*static_cast<volatile char *>(buffer.addr(1)) = 1;
	assert_int_equal(read(source, buffer.addr(2), 256), 256);

	// And by the device.
	const vext_mr *mr = cache.get(buffer);
	assert_true(pins.device->write(mr->lkey, buffer.addr(3), 6, "fresh"));
	assert_string_equal(buffer.addr(3), "fresh");
	assert_true(moves_current_bytes(*pins.device, mr->lkey, buffer.addr(), buffer.length()));
	cache.put(mr);
	close(source);
}
