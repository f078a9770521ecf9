// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// UMMUNOTIFY_FEATURE_REGISTER_FLAGS and UMMUNOTIFY_REGISTER_ORDINARY.
#include <linux/io_uring.h>
#include <sys/auxv.h>
#include <sys/shm.h>

#include "device.hpp"

using namespace test;

// Also checks that a refusal leaves neither a watch nor an event.
static int verdict(const void *start, size_t length)
{
	const Device device(Device::with_flags);
	const int error = device.watch(start, length, 1, UMMUNOTIFY_REGISTER_ORDINARY);
	REQUIRE(device.unwatch(1) == (error ? EINVAL : 0));
	REQUIRE(!error || device.quiet());
	return error;
}

static int verdict(const Pages &pages)
{
	return verdict(pages.at(0), pages.bytes());
}

USER_TEST(unknown_flags_and_a_set_reserved_field_are_refused_once_negotiated)
{
	const Device device(Device::with_flags);
	const Pages pages(1);
	for (int bit = 1; bit < 32; bit++)
		REQUIRE(device.watch(pages, 1, 1U << bit) == EINVAL);
	const ummunotify_register_ioctl request{number(pages.at(0)), number(pages.at(1)), 1, 0, 1};
	REQUIRE(device.call(UMMUNOTIFY_REGISTER_REGION, &request) == EINVAL);
	REQUIRE(device.watch(pages, 1) == 0);
}

USER_TEST(an_ordinary_watch_reports_like_any_other)
{
	const Device device(Device::with_flags);
	const Pages pages(2);
	REQUIRE(device.watch(pages, 1, UMMUNOTIFY_REGISTER_ORDINARY) == 0);
	pages.discard(1);
	expect_hint(device, 1, pages.at(1), page);
}

USER_TEST(the_memory_of_a_program_is_ordinary)
{
	static int data = 1;
	const int stack = 0;
	const std::vector<int> heap(1);
	REQUIRE(verdict(&data, sizeof(data)) == 0);
	REQUIRE(verdict(&stack, sizeof(stack)) == 0);
	REQUIRE(verdict(heap.data(), sizeof(int)) == 0);
	REQUIRE(verdict(device_path, 1) == 0);
}

USER_TEST(anonymous_file_and_dev_zero_mappings_are_ordinary)
{
	const auto file = memory_file(2);
	const vext::Fd zero(open("/dev/zero", O_RDWR));
	for (const int sharing : {MAP_PRIVATE, MAP_SHARED}) {
		REQUIRE(verdict(Pages(2, sharing | MAP_ANONYMOUS)) == 0);
		REQUIRE(verdict(Pages(2, sharing, file.get())) == 0);
		REQUIRE(verdict(Pages(2, sharing, zero.get())) == 0);
	}
}

USER_TEST(a_system_v_segment_is_ordinary)
{
	const int segment = shmget(IPC_PRIVATE, page, 0600);
	const void *start = shmat(segment, nullptr, 0);
	REQUIRE(shmctl(segment, IPC_RMID, nullptr) == 0);
	REQUIRE(verdict(start, page) == 0);
}

TEST(hugetlb_is_ordinary)
{
	const HugePage huge;
	assert_int_equal(verdict(huge.start(), huge_page), 0);
}

USER_TEST(a_range_over_several_mappings_is_ordinary)
{
	const Pages pages(3);
	REQUIRE(mprotect(pages.at(1), page, PROT_READ) == 0);
	REQUIRE(verdict(pages) == 0);
}

USER_TEST(a_hole_anywhere_is_refused)
{
	for (size_t hole = 0; hole < 3; hole++) {
		const Pages pages(3);
		REQUIRE(munmap(pages.at(hole), page) == 0);
		REQUIRE(verdict(pages) == EFAULT);
		REQUIRE(Device(Device::with_flags).watch(pages, 1) == 0);
	}
}

USER_TEST(one_byte_of_a_reservation_is_refused)
{
	const Pages pages(1);
	REQUIRE(verdict(pages.at(0), page + 1) == ENODEV);
	REQUIRE(verdict(pages.at(0) - 1, page) == ENODEV);
}

USER_TEST(a_hole_is_named_before_device_memory)
{
	const Pages pages(1);
	REQUIRE(munmap(pages.at(0), page) == 0);
	REQUIRE(verdict(pages.at(0) - page, 2 * page) == EFAULT);
}

USER_TEST(mappings_made_by_drivers_and_the_kernel_are_refused)
{
	Device driver;
	REQUIRE(verdict(driver.counter_page(), page) == ENODEV);

	REQUIRE(verdict(reinterpret_cast<void *>(getauxval(AT_SYSINFO_EHDR)), page) == ENODEV);

	// VM_PFNMAP or VM_MIXEDMAP, depending on the kernel.
	io_uring_params parameters{};
	const vext::Fd ring(static_cast<int>(syscall(SYS_io_uring_setup, 1, &parameters)));
	REQUIRE(verdict(map(page, read_write, MAP_SHARED, ring.get()).addr(), page) == ENODEV);
}
