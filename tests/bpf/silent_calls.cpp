// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Changes that raise no event. Only a probe of the very pages finds them, so the count must not
// settle on the strength of hits elsewhere.
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/shm.h>

#include <thread>

#include "counted.hpp"
#include "providers/mmu-notify/counter/counter.hpp"

using namespace test;
using vext::counter::silent_calls;

namespace {

void attach_over(const Buffer &buffer)
{
	const int segment = shmget(IPC_PRIVATE, buffer.length(), 0600);
	REQUIRE(shmat(segment, buffer.addr(), SHM_REMAP) == buffer.addr());
	REQUIRE(!shmctl(segment, IPC_RMID, nullptr));
}

vext::Fd another_userfaultfd()
{
	vext::Fd uffd(static_cast<int>(syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY)));
	uffdio_api api{.api = UFFD_API};
	REQUIRE(uffd && !ioctl(uffd.get(), UFFDIO_API, &api));
	return uffd;
}

// Newer kernels refuse it.
bool unregister(const vext::Fd &uffd, const Buffer &buffer)
{
	uffdio_range range{reinterpret_cast<uintptr_t>(buffer.addr()), buffer.length()};
	return !ioctl(uffd.get(), UFFDIO_UNREGISTER, &range);
}

// Whether a get moves the current bytes after the change, and after every chance to settle.
bool is_fresh_after(const std::function<void(Buffer &)> &change)
{
	Pins pins;
	Cache cache(pins);
	const Channel channel;
	Buffer buffer(page);
	REQUIRE(channel.is_counted() && cache.fresh(buffer) && cache.has(buffer));
	REQUIRE(eventually([&] {
		channel.ask_often();
		return channel.is_settled();
	}));

	change(buffer);
	for (int round = 0; round < 20 && !channel.is_settled(); round++) {
		channel.ask_often();
		std::this_thread::sleep_for(std::chrono::milliseconds(10));
	}
	return cache.fresh(buffer);
}

void need_foreign_unregister()
{
	admit_everything();
	const bool allowed = [] {
		Pins pins;
		Cache cache(pins);
		const Buffer buffer(page);
		REQUIRE(cache.fresh(buffer));
		return unregister(another_userfaultfd(), buffer);
	}();
	skip_unless(allowed, "a kernel that lets one userfaultfd unregister another's mapping");
}

} // namespace

TEST(counter_sees_shmat_over_a_cached_buffer)
{
	admit_everything();
	assert_true(is_fresh_after(attach_over));
}

TEST(counter_sees_a_foreign_unregister_before_an_unmap)
{
	need_foreign_unregister();
	assert_true(is_fresh_after([](Buffer &buffer) {
		REQUIRE(unregister(another_userfaultfd(), buffer));
		buffer.remap();
	}));
}

// Here no mapping call follows.
TEST(counter_sees_a_foreign_unregister_before_a_discard)
{
	need_foreign_unregister();
	assert_true(is_fresh_after([](Buffer &buffer) {
		REQUIRE(unregister(another_userfaultfd(), buffer));
		REQUIRE(!madvise(buffer.addr(), buffer.length(), MADV_DONTNEED));
	}));
}

TEST(counter_sees_a_foreign_unregister_by_another_process)
{
	need_foreign_unregister();
	assert_true(is_fresh_after([](Buffer &buffer) {
		const vext::Fd uffd = another_userfaultfd();
		in_child([&] { REQUIRE(unregister(uffd, buffer)); });
		buffer.remap();
	}));
}

// As those of a process that had the slot before.
TEST(counter_is_not_spoilt_by_silent_calls_before_the_monitor_starts)
{
	admit_everything();
	attach_over(Buffer(page));
	Pins pins;
	Cache cache(pins);
	assert_int_equal(calls_of_hits(cache, Buffer(page)), 0);
}

TEST(counter_is_not_spoilt_by_the_monitors_own_unregister_or_a_plain_shmat)
{
	admit_everything();
	Pins pins;
	Cache cache(pins);
	const Channel channel;
	const uint64_t before = silent_calls(channel.calls());

	const int segment = shmget(IPC_PRIVATE, page, 0600);
	assert_int_equal(shmdt(shmat(segment, nullptr, 0)), 0);
	assert_int_equal(shmctl(segment, IPC_RMID, nullptr), 0);

	const Buffer buffer(page);
	assert_true(cache.fresh(buffer));
	assert_int_equal(cache_ops().flush(cache), 0);
	// Another userfaultfd can have the mapping once the monitor has let it go.
	const vext::Fd uffd = another_userfaultfd();
	uffdio_register request{{reinterpret_cast<uintptr_t>(buffer.addr()), page},
				UFFDIO_REGISTER_MODE_WP};
	assert_true(eventually([&] { return !ioctl(uffd.get(), UFFDIO_REGISTER, &request); }));

	assert_int_equal(silent_calls(channel.calls()), before);
	assert_int_equal(calls_of_hits(cache, Buffer(page)), 0);
}

TEST(counter_sees_silent_calls_after_it_is_unloaded)
{
	need_root();
	admit_everything();
	in_child([] {
		const Channel channel;
		run_tool("unload");
		// The kernel would detach a program that nobody holds after a grace period.
		std::this_thread::sleep_for(std::chrono::seconds(1));
		REQUIRE(is_fresh_after(attach_over));
		const uint64_t before = silent_calls(channel.calls());
		unregister(another_userfaultfd(), Buffer(page));
		REQUIRE(silent_calls(channel.calls()) != before);
	});
	run_tool("load");
}
