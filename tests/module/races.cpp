// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Calls and invalidations on several threads at once.
#include <linux/userfaultfd.h>
#include <sys/time.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <random>

#include "device.hpp"

using namespace test;

namespace {

char peek(const char *address)
{
	return *static_cast<const volatile char *>(address);
}

// Runs body(0) to body(3) at once.
void on_four_threads(const std::function<void(unsigned)> &body)
{
	std::array<std::jthread, 4> threads;
	for (unsigned i = 0; i < threads.size(); i++)
		threads.at(i) = std::jthread(body, i);
}

unsigned seed()
{
	const char *text = secure_getenv("VEXT_TEST_SEED");
	return text ? std::stoul(text) : 1;
}

// Random calls with few cookies and few pages, so that threads collide.
class RandomCalls {
public:
	static constexpr unsigned cookies = 8;

	void make_one(std::mt19937 &random)
	{
		const unsigned cookie = random() % cookies;
		char *start = pages_.at(random() % (pages_.count() - 1));
		const size_t length = 1 + random() % (2 * page);
		switch (random() % 8) {
		case 0:
		case 1:
			count(device_.watch(start, length, cookie, random() % 2), cookie, 1);
			break;
		case 2:
			count(device_.unwatch(cookie), cookie, -1);
			break;
		case 3:
			read_events(event_size + random() % (4 * event_size));
			break;
		case 4:
			REQUIRE(read(device_.fd(), pages_.at(pages_.count()), page) < 0);
			REQUIRE(errno == EFAULT || errno == EAGAIN);
			break;
		case 5:
			REQUIRE(madvise(start, length, MADV_DONTNEED) == 0);
			break;
		case 6:
			REQUIRE(mmap(start, length, read_write, private_anonymous | MAP_FIXED, -1,
				     0) == start);
			break;
		default:
			REQUIRE(Device().watch(start, length, cookie) == 0);
		}
	}

	// The watches that fire must be those that the calls' results say exist.
	void check() const
	{
		device_.drain();
		pages_.discard();
		std::array<int, cookies> fired{};
		for (const uint64_t cookie : device_.drain_cookies())
			fired.at(cookie)++;
		for (unsigned cookie = 0; cookie < cookies; cookie++)
			REQUIRE(fired.at(cookie) == held_.at(cookie));
	}

private:
	void count(int error, unsigned cookie, int change)
	{
		REQUIRE(error == 0 || error == EINVAL);
		if (!error)
			held_.at(cookie) += change;
	}

	void read_events(size_t length) const
	{
		ummunotify_event events[5];
		const ssize_t bytes = read(device_.fd(), events, length);
		REQUIRE(bytes > 0 ? bytes % event_size == 0 : error_of(bytes) == EAGAIN);
		for (ssize_t i = 0; i < bytes / static_cast<ssize_t>(event_size); i++) {
			const auto &event = events[i];
			if (event.type == UMMUNOTIFY_EVENT_TYPE_LAST)
				continue;
			REQUIRE(event.user_cookie_counter < cookies);
			REQUIRE(number(pages_.at(0)) <= event.hint_start);
			REQUIRE(event.hint_start < event.hint_end);
			REQUIRE(event.hint_end <= number(pages_.at(pages_.count())));
		}
	}

	Device device_{Device::with_flags};
	Pages pages_{8};
	std::array<std::atomic<int>, cookies> held_{};
};

// A read of one event that stands still in its copy to user space. Needs root.
class StalledRead {
public:
	explicit StalledRead(const Device &device)
	{
		uffdio_api api{UFFD_API, 0, 0};
		uffdio_register range{
			{number(buffer_.at(0)), page}, UFFDIO_REGISTER_MODE_MISSING, 0};
		REQUIRE(ioctl(faults_.get(), UFFDIO_API, &api) == 0);
		REQUIRE(ioctl(faults_.get(), UFFDIO_REGISTER, &range) == 0);
		reader_ = std::jthread([this, fd = device.fd()] {
			error_ = error_of(read(fd, buffer_.at(0), event_size));
		});
		uffd_msg fault{};
		REQUIRE(faults_.read(&fault, sizeof(fault)) == sizeof(fault));
	}

	// Lets the copy go on into memory of this protection, and returns the read's error.
	int finish(int protection)
	{
		REQUIRE(mprotect(buffer_.at(0), page, protection) == 0);
		faults_ = {};
		reader_.join();
		return error_;
	}

private:
	Pages buffer_{1};
	vext::Fd faults_{static_cast<int>(syscall(SYS_userfaultfd, 0))};
	int error_ = 0;
	std::jthread reader_;
};

} // namespace

TEST(a_change_during_a_failing_read_joins_the_event_that_is_put_back)
{
	require_guest();
	const Device device;
	const Pages pages(4);
	assert_int_equal(device.watch(pages, 1), 0);
	pages.discard(1);
	StalledRead stalled(device);
	pages.discard(2);
	assert_int_equal(stalled.finish(PROT_READ), EFAULT);
	expect_hint(device, 1, pages.at(1), 2 * page);
}

TEST(a_change_during_the_register_call_is_reported)
{
	require_guest();
	const Device device;
	const Pages pages(2);
	assert_int_equal(device.watch(pages.at(0), page, 1), 0);
	pages.discard(0);

	// This holds the call up after its notifier is in place.
	StalledRead stalled(device);
	const std::jthread thread([&] {
		await_call(getpid(), SYS_ioctl);
		pages.discard(1);
		REQUIRE(stalled.finish(read_write) == 0);
	});
	assert_int_equal(device.watch(pages.at(1), page, 2), 0);
	expect_hint(device, 2, pages.at(1), page);
}

USER_TEST(registering_waits_for_an_invalidation_under_way)
{
	const Pages pages(2048);
	char *last = pages.at(pages.count() - 1);
	for (int round = 0; round < 10; round++) {
		Device sentinel;
		const Device device;
		pages.fill();
		REQUIRE(sentinel.watch(pages.at(0), page, 1) == 0 && sentinel.counter() == 0);
		const std::jthread thread([&] { pages.discard(); });
		while (sentinel.counter() == 0) {
		}
		// The discard has begun, so this watch will not hear of it.
		REQUIRE(device.watch(last, page, 1) == 0);
		// A pin goes by the page tables. A load would go by the TLB, which is flushed
		// later.
		unsigned char present = 1;
		REQUIRE(mincore(last, page, &present) == 0 && !present);
	}
}

USER_TEST(the_counter_rises_before_a_change_can_be_seen)
{
	Device device;
	const Pages pages(1);
	REQUIRE(device.watch(pages, 1) == 0);
	for (int round = 0; round < 40; round++) {
		pages.fill();
		const uint64_t before = device.counter();
		const std::jthread thread([&] { pages.discard(); });
		while (peek(pages.at(0)) != 0) {
		}
		REQUIRE(device.counter() > before);
	}
}

USER_TEST(a_refused_watch_leaves_no_event_while_its_range_keeps_changing)
{
	Device device(Device::with_flags);
	const Pages pages(1), elsewhere(1);
	REQUIRE(device.watch(elsewhere, 1) == 0);
	const auto thread = keep_discarding(pages);
	for (int round = 0; round < 500; round++) {
		REQUIRE(device.watch(pages, 1) == EINVAL);
		REQUIRE(device.watch(pages.at(0), 2 * page, 2, UMMUNOTIFY_REGISTER_ORDINARY) ==
			ENODEV);
	}
	REQUIRE(device.quiet() && device.counter() == 0);
}

USER_TEST(no_event_follows_an_unregister_while_its_range_keeps_changing)
{
	const Device device;
	const Pages pages(1);
	const auto thread = keep_discarding(pages);
	for (int round = 0; round < 500; round++) {
		REQUIRE(device.watch(pages, 1) == 0 && device.unwatch(1) == 0);
		REQUIRE(device.drain().empty());
	}
}

USER_TEST(concurrent_readers_get_each_event_once_despite_failing_reads)
{
	const Device device;
	const Pages pages(4000);
	watch_each_page(device, pages);
	pages.discard();
	std::vector<std::atomic<int>> seen(pages.count());
	on_four_threads([&](unsigned) {
		ummunotify_event event{};
		while (error_of(read(device.fd(), pages.at(pages.count()), event_size)) == EFAULT)
			if (read(device.fd(), &event, event_size) > 0 &&
			    event.type == UMMUNOTIFY_EVENT_TYPE_INVAL)
				seen.at(event.user_cookie_counter)++;
	});
	for (const auto &times : seen)
		REQUIRE(times == 1);
}

// The first notifier of an address space locks each mapping in turn, and gives up on a signal.
USER_TEST(signals_do_not_fail_the_first_register)
{
	const Pages pages(2000);
	for (size_t i = 0; i < pages.count(); i += 2)
		REQUIRE(mprotect(pages.at(i), page, PROT_READ) == 0);
	for (int delay = 100; delay <= 1600; delay *= 2)
		in_child([&] {
			const Device device;
			struct sigaction action {};
			action.sa_handler = [](int) {};
			const itimerval once{{}, {0, delay}};
			REQUIRE(sigaction(SIGALRM, &action, nullptr) == 0);
			REQUIRE(setitimer(ITIMER_REAL, &once, nullptr) == 0);
			REQUIRE(device.watch(pages, 1) == 0);
		});
}

USER_TEST(random_calls_on_four_threads_keep_the_watches_consistent)
{
	RandomCalls calls;
	for (unsigned round = 0; round < 5; round++) {
		on_four_threads([&](unsigned thread) {
			std::seed_seq seeds{seed(), round, thread};
			std::mt19937 random(seeds);
			for (int i = 0; i < 600; i++)
				calls.make_one(random);
		});
		calls.check();
	}
}

USER_TEST(sigkill_in_the_middle_of_random_calls_ends_the_process)
{
	const Pages progress(1, MAP_SHARED | MAP_ANONYMOUS);
	auto &made = *new (progress.at(0)) std::atomic<int>;
	for (unsigned round = 0; round < 5; round++) {
		made = 0;
		const pid_t child = spawn([&] {
			RandomCalls calls;
			on_four_threads([&](unsigned thread) {
				std::seed_seq seeds{seed(), round, thread};
				for (std::mt19937 random(seeds);; made++)
					calls.make_one(random);
			});
		});
		REQUIRE(eventually([&] { return made > 500; }));
		REQUIRE(kill(child, SIGKILL) == 0 && fatal_signal(child) == SIGKILL);
	}
}
