// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A get between a discard's event and the moment that its pages go.
//
// All threads share one CPU, and the getter is real-time. So it runs as soon as the event has been
// read, and the discarding thread, though awake, cannot go on until the getter sleeps.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <filesystem>

#include "crew.hpp"
#include "tests/monitors/client.hpp"
#include "tests/support/kernel_files.hpp"
#include "util/fd.hpp"

using namespace test;

namespace {

constexpr int rounds = 20;

void share_one_cpu_and_come_first()
{
	cpu_set_t one{};
	CPU_SET(sched_getcpu(), &one);
	for (const auto &task : std::filesystem::directory_iterator("/proc/self/task"))
		REQUIRE(!sched_setaffinity(std::stoi(task.path().filename()), sizeof(one), &one));
	const sched_param lowest{1};
	REQUIRE(!sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &lowest));
}

// Has another thread discard the buffer, and calls get once the descriptor has told of it. Returns
// whether the old pages were still there after that.
bool get_during_discard(const Buffer &buffer, int events, const std::function<void()> &get)
{
	*buffer.addr() = 1;
	const std::jthread discarder(
		[&] { REQUIRE(!madvise(buffer.addr(), buffer.length(), MADV_DONTNEED)); });
	pollfd wanted{events, POLLIN, 0};
	REQUIRE(poll(&wanted, 1, -1) == 1);
	get();
	return *static_cast<volatile char *>(buffer.addr());
}

} // namespace

// The control believes that whatever it pins after an event is true until the next.
TEST(a_cache_that_trusts_the_event_goes_stale)
{
	require_guest();
	in_child([] {
		const auto device = open_device();
		const Buffer buffer(page);
		const vext::Fd uffd(static_cast<int>(
			syscall(SYS_userfaultfd, O_NONBLOCK | UFFD_USER_MODE_ONLY)));
		uffdio_api api{UFFD_API, UFFD_FEATURE_EVENT_REMOVE, 0};
		uffdio_register follow{{reinterpret_cast<uintptr_t>(buffer.addr()), page},
				       UFFDIO_REGISTER_MODE_WP,
				       0};
		REQUIRE(!ioctl(uffd.get(), UFFDIO_API, &api) &&
			!ioctl(uffd.get(), UFFDIO_REGISTER, &follow));
		share_one_cpu_and_come_first();

		int stale = 0;
		for (int round = 0; round < rounds; round++) {
			ibv_mr *kept = nullptr;
			uffd_msg event{};
			get_during_discard(buffer, uffd.get(), [&] {
				REQUIRE(read(uffd.get(), &event, sizeof(event)) > 0);
				kept = device->reg(buffer.addr(), page, local);
			});
			REQUIRE(kept && read(uffd.get(), &event, sizeof(event)) < 0);
			stamp(buffer.addr(), page);
			stale += !moves_current_bytes(*device, kept->lkey, buffer.addr(), page);
			REQUIRE(!device->dereg(kept));
		}
		std::printf("stale in %d of %d rounds\n", stale, rounds);
		REQUIRE(stale > 0);
	});
}

TEST(a_get_during_a_discard_leaves_nothing_stale)
{
	require_guest();
	admit_everything();
	in_child([] {
		Pins pins;
		Cache cache(pins);
		Client client;
		// The discarding thread inherits a name like those of the cache's own.
		REQUIRE(!pthread_setname_np(pthread_self(), "vext-reaper"));
		share_one_cpu_and_come_first();

		int raced = 0;
		for (int round = 0; round < rounds; round++) {
			const Buffer buffer(page);
			vext_mmu_watch *watch = client.watch(buffer.addr());
			REQUIRE(watch);
			raced += get_during_discard(buffer, client.channel->fd,
						    [&] { cache.put(cache.get(buffer)); });
			REQUIRE(client.read_events() == 1);
			client.unwatch(watch);
			REQUIRE(cache.fresh(buffer) && cache.fresh(buffer));
			REQUIRE(eventually(
				[&] { return cache.fresh(buffer) && cache.has(buffer); }));
		}
		std::printf("the get came before the pages went in %d of %d rounds\n", raced,
			    rounds);
		REQUIRE(raced > 0);
	});
}
