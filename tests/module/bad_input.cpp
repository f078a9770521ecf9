// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Arguments that are wrong, and misuse of the counter's page.
#include <sys/uio.h>

#include <csignal>

#include "device.hpp"

using namespace test;
using Cookies = std::vector<uint64_t>;

static constexpr uint64_t kernel_address = 0xffffffff81000000;

static std::vector<void *> bad_pointers(const Pages &pages)
{
	return {nullptr, reinterpret_cast<void *>(kernel_address), pages.at(pages.count()),
		pages.at(pages.count()) - 2};
}

USER_TEST(a_bad_pointer_fails_each_ioctl)
{
	const Device device;
	const Pages pages(1);
	for (const unsigned long command :
	     {UMMUNOTIFY_EXCHANGE_FEATURES, UMMUNOTIFY_REGISTER_REGION,
	      UMMUNOTIFY_UNREGISTER_REGION})
		for (const void *pointer : bad_pointers(pages))
			REQUIRE(device.call(command, pointer) == EFAULT);
}

USER_TEST(an_exchange_that_cannot_answer_settles_nothing)
{
	const Device device;
	const auto read_only = map(page, PROT_READ, private_anonymous);
	REQUIRE(device.call(UMMUNOTIFY_EXCHANGE_FEATURES, read_only.addr()) == EFAULT);
	uint32_t features = UMMUNOTIFY_FEATURE_REGISTER_FLAGS;
	REQUIRE(device.exchange(features) == 0 && features == UMMUNOTIFY_FEATURE_REGISTER_FLAGS);
}

USER_TEST(unknown_ioctls_and_other_file_operations_fail)
{
	const Device device;
	char buffer[64] = {};
	REQUIRE(device.call(_IOW('U', 4, uint64_t), buffer) == ENOTTY);
	REQUIRE(device.call(_IOW('U', 2, uint64_t), buffer) == ENOTTY);
	REQUIRE(error_of(write(device.fd(), buffer, sizeof(buffer))) == EBADF);
	REQUIRE(error_of(lseek(device.fd(), 0, SEEK_SET)) == ESPIPE);
	REQUIRE(error_of(pread(device.fd(), buffer, sizeof(buffer), 0)) == ESPIPE);
}

static int try_range(uint64_t start, uint64_t end)
{
	const Device device;
	const ummunotify_register_ioctl request{start, end, 1, 0, 0};
	const int error = device.call(UMMUNOTIFY_REGISTER_REGION, &request);
	REQUIRE(device.unwatch(1) == (error ? EINVAL : 0));
	return error;
}

USER_TEST(empty_and_wrapped_ranges_are_refused)
{
	REQUIRE(try_range(0, 0) == EINVAL);
	REQUIRE(try_range(page, page) == EINVAL);
	REQUIRE(try_range(2 * page, page) == EINVAL);
	REQUIRE(try_range(-page, 0) == EINVAL);
	REQUIRE(try_range(-page, page) == EINVAL);
}

USER_TEST(ranges_beyond_user_space_are_refused)
{
	REQUIRE(try_range(kernel_address, kernel_address + page) == EFAULT);
	REQUIRE(try_range(page, kernel_address) == EFAULT);
	REQUIRE(try_range(1ULL << 62, (1ULL << 62) + page) == EFAULT);
	REQUIRE(try_range(0, UINT64_MAX) == EFAULT);
}

USER_TEST(a_vast_unmapped_range_can_be_watched)
{
	REQUIRE(try_range(0, number(&errno)) == 0);
}

USER_TEST(a_read_too_short_for_an_event_fails_and_loses_none)
{
	const Device device;
	const Pages pages(1);
	REQUIRE(device.watch(pages, 1) == 0);
	pages.discard();
	char buffer[event_size];
	for (size_t length = 0; length < event_size; length++)
		REQUIRE(error_of(read(device.fd(), buffer, length)) == EINVAL);
	expect_hint(device, 1, pages.at(0), page);
}

USER_TEST(a_read_into_bad_memory_loses_neither_inval_nor_last)
{
	const Device device;
	const Pages pages(3), buffer(1);
	const auto fail_to_read = [&] {
		for (void *pointer : bad_pointers(buffer))
			REQUIRE(error_of(read(device.fd(), pointer, event_size)) == EFAULT);
	};
	REQUIRE(device.watch(pages, 1) == 0);
	pages.discard(1);

	fail_to_read();
	const auto event = device.next();
	REQUIRE(event.type == UMMUNOTIFY_EVENT_TYPE_INVAL &&
		event.flags == UMMUNOTIFY_EVENT_FLAG_HINT);
	REQUIRE(event.hint_start == number(pages.at(1)) && event.hint_end == number(pages.at(2)));
	fail_to_read();
	REQUIRE(device.next().type == UMMUNOTIFY_EVENT_TYPE_LAST);
}

USER_TEST(a_read_that_faults_halfway_keeps_the_rest_in_order)
{
	const Device device;
	const Pages pages(4), buffer(1);
	watch_each_page(device, pages);
	for (size_t i = 0; i < pages.count(); i++)
		pages.discard(i);
	REQUIRE(read(device.fd(), buffer.at(1) - event_size - 8, page) == event_size);
	REQUIRE(device.drain_cookies() == Cookies({1, 2, 3}));
}

USER_TEST(a_read_that_itself_changes_watched_memory_reports_that_too)
{
	const Device device;
	const Pages buffer(1);
	REQUIRE(device.watch(buffer, 1) == 0);
	buffer.discard();
	// The zero page is now mapped, and the first event's copy will replace it.
	REQUIRE(*static_cast<volatile char *>(buffer.at(0)) == 0);
	REQUIRE(read(device.fd(), buffer.at(0), page) == 3 * event_size);
}

USER_TEST(only_one_shared_read_only_page_at_offset_zero_can_be_mapped)
{
	const Device device;
	const auto attempt = [&](size_t length, int protection, int flags, size_t offset) {
		return error_of(mmap(nullptr, length, protection, flags, device.fd(),
				     static_cast<off_t>(offset)));
	};
	REQUIRE(attempt(page, read_write, MAP_SHARED, 0) == EACCES);
	REQUIRE(attempt(page, read_write, MAP_PRIVATE, 0) == EINVAL);
	REQUIRE(attempt(page, PROT_READ, MAP_PRIVATE, 0) == EINVAL);
	REQUIRE(attempt(page + 1, PROT_READ, MAP_SHARED, 0) == EINVAL);
	REQUIRE(attempt(1 << 30, PROT_READ, MAP_SHARED, 0) == EINVAL);
	REQUIRE(attempt(page, PROT_READ, MAP_SHARED, page) == EINVAL);
	REQUIRE(attempt(page, PROT_READ | PROT_EXEC, MAP_SHARED, 0) == EACCES);
	REQUIRE(attempt(page, PROT_READ, MAP_SHARED | MAP_POPULATE, 0) == 0);
}

USER_TEST(the_counter_cannot_be_written)
{
	Device device;
	void *counter = device.counter_page();
	REQUIRE(error_of(mprotect(counter, page, read_write)) == EACCES);
	REQUIRE(error_of(mprotect(counter, page, PROT_READ | PROT_EXEC)) == EACCES);
	REQUIRE(fatal_signal(spawn([&] { *static_cast<volatile char *>(counter) = 1; })) ==
		SIGSEGV);

	// As a debugger would, overriding the protection.
	const vext::Fd memory(open("/proc/self/mem", O_RDWR));
	REQUIRE(error_of(pwrite(memory.get(), "x", 1, static_cast<off_t>(number(counter)))) == EIO);
	REQUIRE(device.counter() == 0);
}

USER_TEST(the_counter_mapping_cannot_grow_or_show_another_page)
{
	Device device;
	void *counter = device.counter_page();
	REQUIRE(error_of(mremap(counter, page, 2 * page, MREMAP_MAYMOVE)) == EFAULT);
	REQUIRE(error_of(mremap(counter, 0, 2 * page, MREMAP_MAYMOVE)) == EFAULT);
	REQUIRE(error_of(remap_file_pages(counter, page, 0, 1, 0)) == EINVAL);
}

USER_TEST(the_counter_survives_being_discarded_hidden_and_moved)
{
	Device device;
	const Pages pages(1), target(1);
	REQUIRE(device.watch(pages, 1) == 0);
	pages.discard();
	void *counter = device.counter_page();
	REQUIRE(device.counter() == 1);
	REQUIRE(madvise(counter, page, MADV_DONTNEED) == 0 && device.counter() == 1);
	REQUIRE(madvise(counter, page, MADV_PAGEOUT) == 0 && device.counter() == 1);
	REQUIRE(mprotect(counter, page, PROT_NONE) == 0 && mprotect(counter, page, PROT_READ) == 0);

	void *moved = mremap(counter, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, target.at(0));
	REQUIRE(moved == target.at(0));
	pages.discard();
	REQUIRE(*static_cast<volatile uint64_t *>(moved) == 2);
}

USER_TEST(the_counter_page_itself_can_be_watched)
{
	Device device;
	void *counter = device.counter_page();
	REQUIRE(device.watch(counter, page, 1) == 0);
	device.unmap_counter();
	expect_hint(device, 1, counter, page);
}
