// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Ways in which caches have broken at fork, at exit and in a sandbox.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

// With no fork handler.
pid_t raw_clone() noexcept
{
	return static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
}

} // namespace

TEST(an_inherited_cache_is_dead_and_touches_nothing)
{
	const auto &ops = cache_ops();
	Pins pins;
	Cache cache(pins);
	Buffer buffer;
	const vext_mr *held = cache.get(buffer);
	const uint32_t lkey = held->lkey;
	for (const auto make_child : {fork, raw_clone}) {
		const pid_t child = make_child();
		if (child == 0) {
			vext_mr_cache_stats stats{};
			REQUIRE(!ops.get(cache, buffer.addr(), page, local, 0) && errno == ESTALE);
			REQUIRE(!ops.is_current(cache, held) && held->lkey == lkey);
			REQUIRE(ops.revoke(cache, held) == ESTALE && ops.flush(cache) == ESTALE);
			REQUIRE(ops.invalidate(cache, buffer.addr(), 1) == ESTALE);
			REQUIRE(ops.query(cache, &stats, sizeof(stats)) == ESTALE);
			REQUIRE(ops.put(cache, held) == 0 && ops.close(cache) == 0 &&
				pins.deregs == 0);
			buffer.unmap();
			syscall(SYS_exit_group, 0);
		}
		expect_success(child);
	}
	assert_true(cache.fresh(buffer) &&
		    moves_current_bytes(*pins.device, lkey, buffer.addr(), page));
	cache.put(held);
	buffer.remap();
	assert_true(cache.fresh(buffer));
}

TEST(a_child_opens_its_own_cache_under_the_parents_name)
{
	Pins pins;
	Cache cache(pins, {.name = "shared"});
	Buffer buffer;
	assert_true(cache.fresh(buffer));
	in_child([&] {
		Pins own_pins;
		Cache own(own_pins, {.name = "shared"});
		for (int i = 0; i < 3; i++) {
			REQUIRE(own.fresh(buffer) && own.has(buffer));
			buffer.remap();
		}
	});
	assert_true(cache.fresh(buffer));
}

TEST(forks_during_traffic_leave_the_parent_fresh)
{
	admit_everything();
	Pins pins;
	Cache cache(pins);
	Buffer steady, changing;
	std::atomic<size_t> rounds{0};
	std::jthread traffic([&](const std::stop_token &stop) {
		for (; !stop.stop_requested(); rounds++) {
			REQUIRE(cache.fresh(steady) && cache.fresh(changing));
			changing.remap();
		}
	});
	for (int i = 0; i < 20; i++) {
		const size_t before = rounds;
		const pid_t child = fork();
		if (child == 0) {
			steady.remap();
			if (i % 2)
				execl("/bin/true", "true", nullptr);
			syscall(SYS_exit_group, 0);
		}
		expect_success(child);
		assert_true(eventually([&] { return rounds > before; }));
	}
}

TEST(a_lingering_child_never_blocks_the_parents_unmap)
{
	for (const auto make_child : {fork, raw_clone}) {
		Pins pins;
		Cache cache(pins);
		Buffer buffer, moved, target;
		assert_true(cache.fresh(buffer) && cache.fresh(moved));
		assert_ptr_equal(mremap(moved.addr(), page, 2 * page, MREMAP_MAYMOVE | MREMAP_FIXED,
					target.addr()),
				 target.addr());
		assert_int_equal(mprotect(buffer.addr(1), page, PROT_NONE), 0);
		std::array<int, 2> gate{};
		assert_int_equal(pipe(gate.data()), 0);
		const pid_t child = make_child();
		if (child == 0) {
			char byte = 0;
			syscall(SYS_close, gate[1]);
			syscall(SYS_exit_group, syscall(SYS_read, gate[0], &byte, 1));
		}
		assert_int_equal(cache.close(), 0);
		for (Buffer *each : {&buffer, &moved, &target})
			each->remap();
		Cache again(pins);
		assert_true(again.fresh(target) && again.has(target));
		close(gate[0]);
		close(gate[1]);
		expect_success(child);
	}
}

TEST(exit_with_a_warm_cache_and_held_handles_is_clean)
{
	in_child([] {
		static auto &pins = *new Pins;
		static auto &cache = *new Cache(pins);
		static auto &buffer = *new Buffer;
		cache.get(buffer);
		// The cache still serves while the program's own destructors run.
		std::atexit([] {
			buffer.remap();
			REQUIRE(cache.fresh(buffer));
			// LeakSanitizer cannot see what only the parent's other threads point to.
			if (sanitized)
				_exit(0);
		});
		std::exit(0);
	});
}

TEST(with_userfaultfd_denied_and_no_module_it_works_uncached_and_says_why)
{
	cache_ops();
	in_child([] {
		Pins pins;
		// Opening any file fails too, which stands in for a missing device node.
		deny_system_calls({SYS_userfaultfd, SYS_openat}, EPERM);
		{
			const Setting automatic("VEXT_MONITOR", nullptr);
			Cache cache(pins);
			Buffer buffer;
			REQUIRE(cache.fresh(buffer));
			buffer.remap();
			REQUIRE(cache.fresh(buffer));
			REQUIRE(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_NO_MONITOR] == 2);
		}
		REQUIRE(notify_ops().probe_monitor(VEXT_MONITOR_USERFAULTFD) == EPERM);
		REQUIRE(std::strstr(ibv_ext_last_error(), "seccomp"));
		const Setting forced("VEXT_MONITOR", "userfaultfd");
		REQUIRE(!notify_ops().create_channel(nullptr) && errno == EPERM);
	});
}

TEST(membarrier_may_be_denied_before_or_after_open)
{
	for (const bool before : {true, false})
		in_child([&] {
			if (before)
				deny_system_calls({SYS_membarrier}, EPERM);
			Pins pins;
			Cache cache(pins);
			Buffer buffer;
			const vext_mr *held = cache.get(buffer);
			std::thread([&] { REQUIRE(cache.fresh(buffer)); }).join();
			deny_system_calls({SYS_membarrier}, EPERM);
			buffer.remap();
			REQUIRE(cache.fresh(buffer) && cache.has(buffer));
			REQUIRE(cache_ops().flush(cache) == 0 && pins.live() == 1);
			cache.put(held);
		});
}

TEST(a_range_of_another_userfaultfd_is_never_stale_and_stays_its_own)
{
	Pins pins;
	Cache cache(pins);
	Buffer buffer;
	// Ours first, so that the cache may remember the address.
	assert_true(cache.fresh(buffer));
	buffer.remap();

	const int theirs =
		static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
	uffdio_api api{UFFD_API, 0, 0};
	uffdio_register claim{{reinterpret_cast<uintptr_t>(buffer.addr()), buffer.length()},
			      UFFDIO_REGISTER_MODE_WP,
			      0};
	assert_true(!ioctl(theirs, UFFDIO_API, &api) && !ioctl(theirs, UFFDIO_REGISTER, &claim));
	assert_true(cache.fresh(buffer));
	assert_int_equal(madvise(buffer.addr(), page, MADV_DONTNEED), 0);
	assert_true(cache.fresh(buffer));
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_FOREIGN],
			 monitor() == VEXT_MONITOR_USERFAULTFD ? 2 : 0);

	assert_int_equal(cache.close(), 0);
	uffdio_writeprotect still_theirs{claim.range, 0};
	assert_int_equal(ioctl(theirs, UFFDIO_WRITEPROTECT, &still_theirs), 0);
	close(theirs);
}

TEST(a_thread_is_not_cancelled_inside_the_cache)
{
	Pins pins;
	pins.before_reg = [](const vext_mr_request &) { return usleep(1); };
	Cache cache(pins);
	const Buffer buffer;
	bool finished = false;
	std::thread([&] {
		pthread_cancel(pthread_self());
		const vext_mr *mr = cache_ops().get(cache, buffer.addr(), page, local, 0);
		finished = mr && cache_ops().revoke(cache, mr) == 0;
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
	}).join();
	assert_true(finished);
}

TEST(a_child_loses_our_descriptors_but_none_that_took_their_numbers)
{
	Pins pins;
	const Buffer buffer;
	const size_t fds = count_fds();
	Cache cache(pins);
	assert_true(cache.fresh(buffer) && count_fds() > fds);
	in_child([&] { REQUIRE(count_fds() == fds); });

	assert_int_equal(cache.close(), 0);
	std::array<int, 16> others{};
	for (int &fd : others)
		fd = dup(2);
	const size_t later = count_fds();
	in_child([&] { REQUIRE(count_fds() == later); });
	for (const int fd : others)
		close(fd);
}

// A sanitizer's own handler would be in the way.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(a_signal_handler_may_discard_memory_in_the_middle_of_a_call)
{
	in_child([] {
		Pins pins;
		Cache cache(pins);
		static Buffer cached, watched, answer(page);
		vext_mmu_channel *channel = notify_ops().create_channel(nullptr);
		REQUIRE(cache.fresh(cached) &&
			notify_ops().watch(channel, watched.addr(), page, 1, nullptr));
		watched.unmap();

		// The event is stored with the monitor's lock held, so that is when the signal
		// comes.
		REQUIRE(mprotect(answer.addr(), page, PROT_READ) == 0);
		std::signal(SIGSEGV, [](int) {
			// NOLINTBEGIN(bugprone-signal-handler): these are plain system calls
			madvise(cached.addr(), page, MADV_DONTNEED);
			mprotect(answer.addr(), page, PROT_READ | PROT_WRITE);
			// NOLINTEND(bugprone-signal-handler)
		});
		size_t count = 1;
		auto *event = reinterpret_cast<vext_mmu_event *>(answer.addr());
		REQUIRE(!notify_ops().read_events(channel, event, sizeof(*event), &count, nullptr));
		REQUIRE(count == 1 && !cache.has(cached) && cache.fresh(cached));
		REQUIRE(eventually([&] { return cache.fresh(cached) && cache.has(cached); }));
	});
}
#endif
