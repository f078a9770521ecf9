// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The monitor that compares frame numbers. The matrix has it meet every change of every memory.
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cstring>
#include <filesystem>
#include <thread>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"
#include "util/fd.hpp"

using namespace test;

namespace {

bool has_pagemap_open()
{
	std::error_code gone;
	for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd"))
		if (read_symlink(entry, gone).filename() == "pagemap")
			return true;
	return false;
}

vext::Fd memory_file(size_t length)
{
	vext::Fd file(memfd_create("test", MFD_CLOEXEC));
	REQUIRE(file && !ftruncate(file.get(), static_cast<off_t>(length)));
	return file;
}

void drop_sys_admin_on_this_thread()
{
	__user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
	std::array<__user_cap_data_struct, 2> sets{};
	REQUIRE(!syscall(SYS_capget, &header, sets.data()));
	sets[0].effective &= ~(1U << CAP_SYS_ADMIN);
	REQUIRE(!syscall(SYS_capset, &header, sets.data()));
}

// A shared buffer that is cached by default.
struct Shared {
	explicit Shared(std::unique_ptr<Device> device = open_device()) : pins(std::move(device))
	{
		buffer.map(MAP_SHARED, file.get());
		REQUIRE(cache.fresh(buffer) && cache.has(buffer));
	}

	Pins pins;
	Cache cache{pins};
	Buffer buffer;
	vext::Fd file = memory_file(buffer.length());
};

void need_frames()
{
	need_root();
	skip_unless(!notify_ops().probe_monitor(VEXT_MONITOR_PAGEMAP), "CAP_SYS_ADMIN");
}

} // namespace

TEST(a_user_does_not_get_it_and_is_told_why)
{
	in_child([] {
		become_unprivileged();
		REQUIRE(notify_ops().probe_monitor(VEXT_MONITOR_PAGEMAP) == EPERM);
		const Setting named("VEXT_MONITOR", "pagemap");
		const vext_mr_registrar registrar = Pins(open_counter()).registrar;
		const vext_mr_cache_attr attr{.size = sizeof(attr), .registrar = &registrar};
		REQUIRE(!cache_ops().open(nullptr, &attr) && errno == EPERM);
		REQUIRE(std::strstr(ibv_ext_last_error(), "CAP_SYS_ADMIN"));
	});
}

TEST(it_takes_what_the_others_refuse_unless_one_is_named)
{
	need_frames();
	Shared shared;
	assert_int_equal(fallocate(shared.file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				   static_cast<off_t>(page), static_cast<off_t>(page)),
			 0);
	assert_true(shared.cache.fresh(shared.buffer));

	const Setting named("VEXT_MONITOR", "none");
	Cache other(shared.pins);
	assert_true(other.fresh(shared.buffer) && !other.has(shared.buffer));
}

TEST(it_takes_everything_where_no_other_runs_and_no_channel_gets_it)
{
	need_frames();
	in_child([] {
		deny_system_calls({SYS_userfaultfd}, EPERM);
		for (const char *name : {"auto", "pagemap"}) {
			const Setting setting("VEXT_MONITOR", name);
			Pins pins;
			Cache cache(pins);
			Buffer buffer;
			REQUIRE(cache.stats().monitor == VEXT_MONITOR_PAGEMAP &&
				monitor() == VEXT_MONITOR_NONE);
			REQUIRE(cache.fresh(buffer) && cache.has(buffer));
			buffer.remap();
			REQUIRE(!cache.has(buffer) && cache.fresh(buffer));
		}
	});
}

TEST(a_write_does_not_reach_a_file_through_a_private_mapping_of_the_same_frames)
{
	need_frames();
	Shared shared;
	char *addr = shared.buffer.addr();
	const size_t length = shared.buffer.length();
	assert_ptr_equal(mmap(addr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED,
			      shared.file.get(), 0),
			 addr);
	for (size_t at = 0; at < length; at += page)
		static_cast<void>(*static_cast<volatile char *>(addr + at));

	const uint64_t written = 0x5eed;
	uint64_t in_file = 0;
	const vext_mr *mr = shared.cache.get(shared.buffer);
	assert_true(shared.pins.device->write(mr->lkey, addr, sizeof(written), &written));
	shared.cache.put(mr);
	assert_int_equal(pread(shared.file.get(), &in_file, sizeof(in_file), 0), sizeof(in_file));
	assert_true(in_file != written && !std::memcmp(addr, &written, sizeof(written)));
}

TEST(a_change_during_the_pin_is_not_kept)
{
	need_frames();
	const Setting named("VEXT_MONITOR", "pagemap");
	Pins pins;
	Buffer buffer;
	pins.after_reg = [&](const vext_mr_request &) {
		if (pins.regs == 1)
			buffer.remap();
	};
	Cache cache(pins);
	cache.put(cache.get(buffer));
	assert_true(cache.fresh(buffer) && pins.regs == 2 && pins.live() == 1);
}

TEST(gets_that_race_discards_leave_nothing_stale)
{
	need_frames();
	admit_everything();
	const Setting named("VEXT_MONITOR", "pagemap");
	Pins pins;
	Cache cache(pins);
	const Buffer buffer;
	for (size_t round = operations(5000); round--;) {
		std::jthread discarder(
			[&] { madvise(buffer.addr(), buffer.length(), MADV_DONTNEED); });
		for (int get = 0; get < 8; get++)
			cache.put(cache.get(buffer));
		discarder.join();
		assert_true(cache.fresh(buffer));
	}
	assert_true(cache.stats().hits > 0);
}

TEST(a_dead_entry_goes_with_no_call_and_the_descriptor_with_it)
{
	need_frames();
	Shared shared;
	assert_true(has_pagemap_open());
	shared.buffer.unmap();
	assert_true(eventually([&] { return !shared.pins.live() && !has_pagemap_open(); }));
}

TEST(a_child_does_not_have_the_descriptor)
{
	need_frames();
	const Shared shared;
	in_child([] { REQUIRE(!has_pagemap_open()); });
	assert_true(has_pagemap_open());
}

TEST(nor_does_one_that_is_forked_while_it_is_being_opened_or_closed)
{
	need_frames();
	Shared shared;
	const std::jthread other([&](const std::stop_token &stop) {
		while (!stop.stop_requested()) {
			REQUIRE(!cache_ops().flush(shared.cache));
			shared.cache.put(shared.cache.get(shared.buffer));
		}
	});
	for (int forks = 0; forks < 200; forks++) {
		const pid_t child = fork();
		// Ours have low numbers for a moment, and then high ones.
		for (int fd = 0; !child && fd < 1024; fd++) {
			std::array<char, 64> link{}, path{};
			std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", fd);
			if (fd % 512 < 32 &&
			    readlink(link.data(), path.data(), path.size() - 1) > 0 &&
			    std::strstr(path.data(), "pagemap"))
				_exit(1);
		}
		if (!child)
			_exit(0);
		int status = -1;
		REQUIRE(waitpid(child, &status, 0) == child && !status);
	}
}

TEST(the_descriptor_is_closed_once_the_capability_is_dropped)
{
	need_frames();
	for (const auto drop : {become_unprivileged, drop_sys_admin_on_this_thread})
		in_child([drop] {
			// uverbs takes no command once the user has changed.
			Shared shared(open_io_uring());
			const vext_mr *held = shared.cache.get(shared.buffer);
			drop();
			REQUIRE(!prctl(PR_SET_DUMPABLE, 1) &&
				eventually([] { return !has_pagemap_open(); }));
			shared.cache.put(held);
			REQUIRE(shared.cache.fresh(shared.buffer) &&
				!shared.cache.has(shared.buffer));
			REQUIRE(!has_pagemap_open());
		});
}
