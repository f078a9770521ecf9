// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The interface of 2009, which existing programs rely on.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/uio.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "device.hpp"

using namespace test;
using Cookies = std::vector<uint64_t>;

static_assert(UMMUNOTIFY_EXCHANGE_FEATURES == _IOWR('U', 1, uint32_t));
static_assert(UMMUNOTIFY_REGISTER_REGION == _IOW('U', 2, char[32]));
static_assert(UMMUNOTIFY_UNREGISTER_REGION == _IOW('U', 3, uint64_t));
static_assert(UMMUNOTIFY_SEAL_REGION == _IOW('U', 4, uint64_t));
static_assert(UMMUNOTIFY_EVENT_TYPE_INVAL == 0 && UMMUNOTIFY_EVENT_TYPE_LAST == 1);
static_assert(UMMUNOTIFY_EVENT_FLAG_HINT == 1);
static_assert(offsetof(ummunotify_register_ioctl, end) == 8);
static_assert(offsetof(ummunotify_register_ioctl, user_cookie) == 16);
static_assert(offsetof(ummunotify_register_ioctl, flags) == 24);
static_assert(offsetof(ummunotify_event, flags) == 4 &&
	      offsetof(ummunotify_event, hint_start) == 8);
static_assert(offsetof(ummunotify_event, user_cookie_counter) == 24 && event_size == 32);

TEST(the_device_opens_read_only_even_for_root)
{
	require_guest();
	assert_int_equal(error_of(open(device_path, O_RDWR)), EINVAL);
	assert_int_equal(error_of(open(device_path, O_WRONLY)), EINVAL);
}

USER_TEST(the_exchange_returns_the_requested_features_that_exist)
{
	uint32_t all = ~0U, unknown = ~3U;
	REQUIRE(Device().exchange(all) == 0 && all == Device::with_seals);
	REQUIRE(Device().exchange(unknown) == 0 && unknown == 0);
}

USER_TEST(the_exchange_comes_before_any_other_use)
{
	const Pages pages(1);
	uint32_t none = 0;
	const std::function<void(Device &)> uses[] = {
		[&](Device &device) { device.exchange(none); },
		[&](Device &device) { device.watch(pages, 1); },
		[](Device &device) { device.unwatch(1); },
		[](Device &device) { device.drain(); },
		[](Device &device) { device.polled(); },
		[](Device &device) { device.counter(); },
		[](Device &device) { fcntl(device.fd(), F_SETFL, O_ASYNC); },
	};
	for (const auto &use : uses) {
		Device device;
		use(device);
		uint32_t features = ~0U;
		REQUIRE(device.exchange(features) == EINVAL && features == ~0U);
	}
}

USER_TEST(flags_and_reserved_are_ignored_unless_negotiated)
{
	const auto reservation = map(page, PROT_NONE, private_anonymous);
	const uint64_t start = number(reservation.addr());
	const ummunotify_register_ioctl request{start, start + page, 1, ~0U, ~0U};
	REQUIRE(Device().call(UMMUNOTIFY_REGISTER_REGION, &request) == 0);

	const Device declined;
	uint32_t none = 0;
	REQUIRE(declined.exchange(none) == 0);
	REQUIRE(declined.call(UMMUNOTIFY_REGISTER_REGION, &request) == 0);
}

USER_TEST(an_event_carries_the_whole_cookie_and_the_bytes_that_changed)
{
	const Device device;
	const Pages pages(4);
	REQUIRE(device.watch(pages, 0xfedcba9876543210) == 0);
	pages.discard(1, 2);
	expect_hint(device, 0xfedcba9876543210, pages.at(1), 2 * page);
}

USER_TEST(a_range_need_not_be_aligned_and_hints_stay_inside_it)
{
	const Device device;
	const Pages pages(2);
	REQUIRE(device.watch(pages.at(1) - 3, 4, 1) == 0);
	pages.discard(0);
	expect_hint(device, 1, pages.at(1) - 3, 3);
	pages.discard(1);
	expect_hint(device, 1, pages.at(1), 1);
}

USER_TEST(the_end_is_exclusive)
{
	const Device device;
	const Pages pages(3);
	REQUIRE(device.watch(pages.at(1), page, 1) == 0);
	pages.discard(0);
	pages.discard(2);
	REQUIRE(device.quiet());
}

USER_TEST(overlapping_watches_each_get_their_event)
{
	const Device device, other;
	const Pages pages(3);
	REQUIRE(device.watch(pages, 1) == 0 && device.watch(pages, 2) == 0);
	REQUIRE(device.watch(pages.at(1), page, 3) == 0 && device.watch(pages.at(2), page, 4) == 0);
	REQUIRE(other.watch(pages, 1) == 0);
	pages.discard(1);
	auto cookies = device.drain_cookies();
	std::sort(cookies.begin(), cookies.end());
	REQUIRE(cookies == Cookies({1, 2, 3}));
	REQUIRE(other.drain_cookies() == Cookies{1});
}

USER_TEST(a_cookie_in_use_is_refused_and_its_watch_unharmed)
{
	const Device device;
	const Pages pages(2);
	REQUIRE(device.watch(pages.at(0), page, 1) == 0);
	REQUIRE(device.watch(pages.at(1), page, 1) == EINVAL);
	pages.discard();
	expect_hint(device, 1, pages.at(0), page);
	REQUIRE(device.unwatch(1) == 0);
	REQUIRE(device.watch(pages.at(1), page, 1) == 0);
}

USER_TEST(a_watch_lasts_until_it_is_unregistered)
{
	const Device device;
	const Pages pages(1);
	REQUIRE(device.watch(pages, 1) == 0);
	for (int round = 0; round < 3; round++) {
		REQUIRE(mmap(pages.at(0), page, read_write, private_anonymous | MAP_FIXED, -1, 0) ==
			pages.at(0));
		expect_hint(device, 1, pages.at(0), page);
	}
	REQUIRE(device.unwatch(1) == 0);
	pages.discard();
	REQUIRE(device.quiet());
	REQUIRE(device.unwatch(1) == EINVAL);
}

USER_TEST(adjacent_changes_become_one_event_with_one_hint)
{
	const Device device;
	const Pages pages(5);
	REQUIRE(device.watch(pages, 1) == 0);
	for (const size_t index : {2, 3, 1, 2})
		pages.discard(index);
	expect_hint(device, 1, pages.at(1), 3 * page);
}

USER_TEST(separate_changes_become_one_event_for_the_whole_range)
{
	const Device device;
	const Pages pages(5);
	REQUIRE(device.watch(pages, 1) == 0);
	for (const size_t index : {1, 3, 1})
		pages.discard(index);
	const auto events = device.drain();
	REQUIRE(events.size() == 1 && events[0].flags == 0);
	REQUIRE(events[0].hint_start == number(pages.at(0)));
	REQUIRE(events[0].hint_end == number(pages.at(5)));

	pages.discard(4);
	expect_hint(device, 1, pages.at(4), page);
}

USER_TEST(the_counter_page_starts_as_zeros_and_rises_with_each_event)
{
	Device device;
	const Pages pages(3);
	watch_each_page(device, pages);
	const std::vector<char> zeros(page);
	REQUIRE(std::memcmp(device.counter_page(), zeros.data(), page) == 0);
	for (size_t i = 0; i < pages.count(); i++) {
		pages.discard(i);
		REQUIRE(device.counter() == i + 1);
	}
	device.drain();
	REQUIRE(device.counter() == 3);
}

USER_TEST(last_follows_the_events_once_and_holds_the_counter)
{
	Device device;
	const Pages pages(2);
	watch_each_page(device, pages);
	pages.discard(0);
	REQUIRE(device.next().type == UMMUNOTIFY_EVENT_TYPE_INVAL);
	REQUIRE(device.polled() == POLLIN);
	pages.discard(1);
	REQUIRE(device.next().type == UMMUNOTIFY_EVENT_TYPE_INVAL);

	const auto last = device.next();
	REQUIRE(last.type == UMMUNOTIFY_EVENT_TYPE_LAST);
	REQUIRE(last.user_cookie_counter == device.counter());
	REQUIRE(last.flags == 0 && last.hint_start == 0 && last.hint_end == 0);
	REQUIRE(device.quiet());
}

USER_TEST(unregistering_withdraws_the_event_and_leaves_last_owed)
{
	Device device;
	const Pages pages(1);
	REQUIRE(device.watch(pages, 7) == 0);
	pages.discard();
	REQUIRE(device.unwatch(7) == 0);
	REQUIRE(device.polled() == POLLIN);
	const auto last = device.next();
	REQUIRE(last.type == UMMUNOTIFY_EVENT_TYPE_LAST && last.user_cookie_counter == 1);
	REQUIRE(device.quiet());
}

USER_TEST(read_returns_as_many_whole_events_as_fit)
{
	const Device device;
	const Pages pages(5);
	watch_each_page(device, pages);
	for (size_t i = 0; i < pages.count(); i++)
		pages.discard(i);

	ummunotify_event events[8];
	REQUIRE(read(device.fd(), events, 3 * event_size - 1) == 2 * event_size);
	REQUIRE(read(device.fd(), events + 2, 6 * event_size) == 4 * event_size);
	for (size_t i = 0; i < pages.count(); i++)
		REQUIRE(events[i].user_cookie_counter == i);
	REQUIRE(events[5].type == UMMUNOTIFY_EVENT_TYPE_LAST);
	REQUIRE(error_of(read(device.fd(), events, sizeof(events))) == EAGAIN);
}

USER_TEST(readv_fills_its_pieces_without_blocking_in_between)
{
	const Device device(Device::legacy, 0);
	const Pages pages(1);
	REQUIRE(device.watch(pages, 7) == 0);
	pages.discard();
	ummunotify_event events[3];
	const iovec pieces[] = {
		{&events[0], event_size}, {&events[1], event_size}, {&events[2], event_size}};
	REQUIRE(readv(device.fd(), pieces, 3) == 2 * event_size);
	REQUIRE(events[0].user_cookie_counter == 7 && events[1].type == UMMUNOTIFY_EVENT_TYPE_LAST);
}

// Discards the pages as soon as the main thread sleeps in this call.
static std::jthread discard_during(long call, const Pages &pages)
{
	return std::jthread([call, &pages] {
		await_call(getpid(), call);
		pages.discard();
	});
}

USER_TEST(a_blocking_read_waits_for_an_event)
{
	const Device device(Device::legacy, 0);
	const Pages pages(1);
	REQUIRE(device.watch(pages, 7) == 0);
	const auto thread = discard_during(SYS_read, pages);
	REQUIRE(device.next().user_cookie_counter == 7);
}

USER_TEST(a_signal_interrupts_a_blocking_read)
{
	const Device device(Device::legacy, 0);
	struct sigaction action {};
	action.sa_handler = [](int) {};
	REQUIRE(sigaction(SIGUSR1, &action, nullptr) == 0);
	const std::jthread thread([] {
		await_call(getpid(), SYS_read);
		REQUIRE(tgkill(getpid(), getpid(), SIGUSR1) == 0);
	});
	ummunotify_event event{};
	REQUIRE(error_of(read(device.fd(), &event, event_size)) == EINTR);
}

USER_TEST(poll_waits_for_an_event)
{
	const Device device;
	const Pages pages(1);
	REQUIRE(device.watch(pages, 7) == 0);
	const auto thread = discard_during(SYS_ppoll, pages);
	pollfd request{device.fd(), POLLIN | POLLOUT, 0};
	REQUIRE(ppoll(&request, 1, nullptr, nullptr) == 1 && request.revents == POLLIN);
}

USER_TEST(edge_triggered_epoll_reports_each_new_event)
{
	const Device device;
	const Pages pages(2);
	watch_each_page(device, pages);
	const vext::Fd epoll(epoll_create1(0));
	epoll_event event{EPOLLIN | EPOLLET, {}};
	REQUIRE(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, device.fd(), &event) == 0);
	for (size_t i = 0; i < pages.count(); i++) {
		REQUIRE(epoll_wait(epoll.get(), &event, 1, 0) == 0);
		pages.discard(i);
		REQUIRE(epoll_wait(epoll.get(), &event, 1, 0) == 1 && event.events == EPOLLIN);
	}
}

USER_TEST(sigio_announces_an_event_while_it_is_asked_for)
{
	static volatile sig_atomic_t signals;
	std::signal(SIGIO, [](int) { signals = signals + 1; });
	const Device device;
	const Pages pages(2);
	watch_each_page(device, pages);
	REQUIRE(fcntl(device.fd(), F_SETOWN, getpid()) == 0);
	REQUIRE(fcntl(device.fd(), F_SETFL, O_ASYNC) == 0);
	pages.discard(0);
	REQUIRE(signals == 1);
	REQUIRE(fcntl(device.fd(), F_SETFL, 0) == 0);
	pages.discard(1);
	REQUIRE(signals == 1);
}

#ifdef __x86_64__
// The i386 entry takes a 64-bit process to the same code as a 32-bit one.
static int ioctl32(int fd, uint32_t command, const void *argument)
{
	int result = 54;
	asm volatile("int $0x80"
		     : "+a"(result)
		     : "b"(fd), "c"(command), "d"(argument)
		     : "memory", "r8", "r9", "r10", "r11");
	return -result;
}

USER_TEST(a_32_bit_caller_is_served)
{
	const Device device;
	const Pages pages(2);
	const auto arguments = map(page, read_write, private_anonymous | MAP_32BIT);
	auto *features = new (arguments.addr()) uint32_t(~0U);
	REQUIRE(ioctl32(device.fd(), UMMUNOTIFY_EXCHANGE_FEATURES, features) == 0);
	REQUIRE(*features == Device::with_seals);

	auto *request = new (arguments.addr()) ummunotify_register_ioctl{
		number(pages.at(0)), number(pages.at(1)), 1ULL << 40, 0, 0};
	REQUIRE(ioctl32(device.fd(), UMMUNOTIFY_REGISTER_REGION, request) == 0);
	pages.discard();
	expect_hint(device, 1ULL << 40, pages.at(0), page);
	REQUIRE(ioctl32(device.fd(), UMMUNOTIFY_UNREGISTER_REGION, &request->user_cookie) == 0);
}
#endif
