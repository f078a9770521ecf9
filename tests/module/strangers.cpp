// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a descriptor's watches can cost a process that is not their owner.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "device.hpp"

using namespace test;

namespace {

// A forked child, which holds the descriptors that are open now and runs body when told to.
class Stranger {
public:
	explicit Stranger(const std::function<void()> &body)
		: pid_(spawn([&] {
			  REQUIRE(raise(SIGSTOP) == 0);
			  body();
		  }))
	{
		int status = 0;
		REQUIRE(waitpid(pid_, &status, WUNTRACED) == pid_ && WIFSTOPPED(status));
	}

	void run() const
	{
		int status = 0;
		REQUIRE(kill(pid_, SIGCONT) == 0);
		REQUIRE(eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; }));
		REQUIRE(status == 0);
	}

private:
	pid_t pid_;
};

// A file of one page, which is mapped at each page of a range.
struct Aliases {
	explicit Aliases(size_t count) : pages(count)
	{
		for (size_t i = 0; i < count; i++)
			REQUIRE(mmap(pages.at(i), page, read_write, MAP_SHARED | MAP_FIXED,
				     file.get(), 0) == pages.at(i));
	}

	vext::Fd file = memory_file(1);
	Pages pages;
};

double processor_microseconds()
{
	timespec now{};
	REQUIRE(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) == 0);
	return static_cast<double>(now.tv_sec) * 1e6 + static_cast<double>(now.tv_nsec) / 1e3;
}

// Has a process that does not map the file truncate it. Returns its microseconds.
double truncate_elsewhere(const Aliases &aliases)
{
	const auto shared = map(page, read_write, MAP_SHARED | MAP_ANONYMOUS);
	auto *spent = static_cast<double *>(shared.addr());
	const int file = aliases.file.get();
	REQUIRE(madvise(aliases.pages.at(0), aliases.pages.bytes(), MADV_DONTFORK) == 0);
	in_child([&] {
		const double start = processor_microseconds();
		REQUIRE(ftruncate(file, 0) == 0);
		*spent = processor_microseconds() - start;
		REQUIRE(ftruncate(file, static_cast<off_t>(page)) == 0);
	});
	return *spent;
}

} // namespace

TEST(a_strangers_close_does_not_wait_and_the_owner_pays_until_the_watches_are_gone)
{
	require_guest();
	REQUIRE(module_is_unused());
	const kernel::Setting cap(cap_path, "100000");
	in_child([] {
		Device device;
		const Pages pages(100'000);
		watch_each_page(device, pages);
		kernel::write_file(cap_path, "1");
		const Stranger stranger([&] {
			const Device own;
			device.close();
			// Removing that many takes thousands of times as long as these calls.
			REQUIRE(own.watch(pages, 1) == ENOSPC);
			REQUIRE(module_users() == 2);
		});
		device.counter_page();
		const auto discarder = keep_discarding(pages);
		REQUIRE(eventually([&] { return device.counter() > 0; }));
		device.unmap_counter();
		device.close();

		// Each discard visits every watch, so one for each removal would be a hang.
		stranger.run();
		REQUIRE(module_is_unused() && no_watch_is_left());
		REQUIRE(Device().watch(pages, 1) == 0);
	});
}

TEST(descriptors_that_strangers_close_together_are_all_given_back)
{
	as_user([] {
		const Pages pages(10);
		const auto discarder = keep_discarding(pages);
		for (int round = 0; round < 10; round++) {
			std::vector<Device> devices(50);
			for (const Device &device : devices)
				watch_each_page(device, pages);
			const Stranger stranger([] {});
			devices.clear();
			stranger.run();
		}
	});
	assert_true(module_is_unused() && no_watch_is_left());
}

TEST(the_owners_exit_leaves_nothing_for_later)
{
	require_guest();
	REQUIRE(module_is_unused());
	in_child([] {
		const Device device;
		watch_each_page(device, Pages(20'000));
		_exit(0);
	});
	assert_int_equal(module_users(), 0);
}

USER_TEST(watches_over_many_mappings_add_a_bounded_number_of_calls_to_a_truncation)
{
	constexpr size_t mappings = 4096, shallow = 16, deep_pages = 1 << 20;
	const Aliases aliases(mappings);
	Device device;
	const auto report = [&](uint64_t watches) {
		const uint64_t before = device.counter();
		const double spent = truncate_elsewhere(aliases);
		// Each call raises the counter.
		const uint64_t calls = device.counter() - before;
		std::printf("%zu mappings, %lu watches: %lu calls, %.0f us\n", mappings, watches,
			    calls, spent);
		return calls;
	};

	uint64_t watches = 0;
	report(watches);
	while (watches < shallow)
		REQUIRE(device.watch(aliases.pages, watches++) == 0);
	// The kernel goes over the mappings more than once.
	const uint64_t passes = report(watches) / (shallow * mappings);
	while (device.watch(aliases.pages, watches) == 0)
		watches++;
	const uint64_t calls = report(watches);
	REQUIRE(passes > 0 && calls <= passes * (shallow * mappings + deep_pages));
}

USER_TEST(the_owners_pollers_add_nothing_to_a_strangers_truncation)
{
	constexpr size_t pollers = 900;
	const Aliases aliases(1000);
	Device device;
	watch_each_page(device, aliases.pages);
	uint64_t calls = 0;
	// Other load can only add to a time, so the least of several is steady.
	const auto least = [&] {
		double spent = 1e18;
		for (int round = 0; round < 5; round++) {
			const uint64_t before = device.counter();
			spent = std::min(spent, truncate_elsewhere(aliases));
			calls = device.counter() - before;
			REQUIRE(device.drain().size() == aliases.pages.count());
		}
		return spent;
	};

	const double alone = least();
	std::vector<vext::Fd> epolls;
	for (size_t i = 0; i < pollers; i++) {
		epoll_event event{EPOLLIN, {}};
		const vext::Fd &epoll = epolls.emplace_back(epoll_create1(0));
		REQUIRE(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, device.fd(), &event) == 0);
	}
	const double polled = least();
	std::printf("%zu watches: %lu calls, %.0f us with no poller, %.0f us with %zu\n",
		    aliases.pages.count(), calls, alone, polled, pollers);
	// A walk over the pollers for each watch gives far more than this.
	REQUIRE(polled < 10 * alone);
}

USER_TEST(a_strangers_change_wakes_epoll_and_sends_sigio)
{
	static volatile sig_atomic_t signalled;
	std::signal(SIGIO, [](int) { signalled = 1; });
	const Aliases aliases(1);
	const Device device;
	REQUIRE(device.watch(aliases.pages, 1) == 0);
	REQUIRE(fcntl(device.fd(), F_SETOWN, getpid()) == 0);
	REQUIRE(fcntl(device.fd(), F_SETFL, O_ASYNC | O_NONBLOCK) == 0);
	const vext::Fd epoll(epoll_create1(0));
	epoll_event event{EPOLLIN | EPOLLET, {}};
	REQUIRE(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, device.fd(), &event) == 0);

	for (int round = 0; round < 20; round++) {
		signalled = 0;
		truncate_elsewhere(aliases);
		REQUIRE(device.polled() == POLLIN);
		REQUIRE(eventually([&] { return epoll_wait(epoll.get(), &event, 1, 0) == 1; }));
		REQUIRE(eventually([] { return signalled == 1; }));
		REQUIRE(device.drain().size() == 1);
	}
}
