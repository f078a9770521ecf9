// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a user may hold, who pays for it, and that all of it comes back.
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "device.hpp"

using namespace test;

namespace {

class Cgroup {
public:
	Cgroup()
	{
		require_guest();
		REQUIRE(mkdir(path_.c_str(), 0755) == 0);
	}
	Cgroup(const Cgroup &) = delete;
	Cgroup &operator=(const Cgroup &) = delete;
	~Cgroup() { rmdir(path_.c_str()); }

	void run(const std::function<void()> &body) const
	{
		in_child([&] {
			kernel::write_file(path_ + "/cgroup.procs", "0");
			as_user(body);
		});
	}

	long charged() const { return std::stol(kernel::first_word(path_ + "/memory.current")); }

private:
	std::string path_ = "/sys/fs/cgroup/ummunotify-" + std::to_string(getpid());
};

int unload()
{
	return error_of(syscall(SYS_delete_module, "ummunotify", O_NONBLOCK));
}

void reload(const char *parameters)
{
	const char *path = secure_getenv("VEXT_MODULE");
	if (!path)
		cannot_run("VEXT_MODULE does not name the module's file");
	REQUIRE(module_is_unused() && unload() == 0);
	REQUIRE(error_of(access(device_path, F_OK)) == ENOENT);
	const vext::Fd file(open(path, O_RDONLY));
	REQUIRE(syscall(SYS_finit_module, file.get(), parameters, 0) == 0);

	// Nobody else may get in before udev, whose part is played here.
	struct stat status {};
	REQUIRE(stat(device_path, &status) == 0 && status.st_mode == (S_IFCHR | 0400));
	REQUIRE(chmod(device_path, 0444) == 0);
}

void become(uid_t user)
{
	REQUIRE(setgid(user) == 0 && setuid(user) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
}

// Runs body as root of a new user namespace, whose ids 0 and 1 are 100000 and 100001 outside.
// The caller writes the maps, as newuidmap would.
void in_namespace_of(uid_t creator, const std::function<void()> &body)
{
	const pid_t child = spawn([&] {
		become(creator);
		REQUIRE(unshare(CLONE_NEWUSER) == 0 && raise(SIGSTOP) == 0);
		become(0);
		body();
	});
	int status = 0;
	REQUIRE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	for (const char *ids : {"/uid_map", "/gid_map"})
		kernel::write_file("/proc/" + std::to_string(child) + ids, "0 100000 2");
	REQUIRE(kill(child, SIGCONT) == 0 && fatal_signal(child) == 0);
}

} // namespace

TEST(the_cap_spans_the_descriptors_and_processes_of_one_user)
{
	const kernel::Setting cap(cap_path, "5");
	as_user([] {
		const Pages pages(3);
		Device first;
		const Device second;
		watch_each_page(first, pages);
		REQUIRE(second.watch(pages, 1) == 0 && second.watch(pages, 2) == 0);
		REQUIRE(second.watch(pages, 3) == ENOSPC && first.watch(pages, 3) == ENOSPC);
		in_child([&] { REQUIRE(Device().watch(pages, 1) == ENOSPC); });

		REQUIRE(second.unwatch(1) == 0);
		REQUIRE(first.watch(pages, 3) == 0 && second.watch(pages, 3) == ENOSPC);
		first.close();
		watch_each_page(Device(), Pages(4));
	});
}

TEST(one_user_at_the_cap_does_not_hinder_another)
{
	const kernel::Setting cap(cap_path, "2");
	const Pages pages(2);
	const Device full;
	watch_each_page(full, pages);
	assert_int_equal(full.watch(pages, 2), ENOSPC);
	as_user([&] { watch_each_page(Device(), pages); });
}

TEST(subordinate_ids_share_the_cap_of_the_user_who_made_their_namespace)
{
	constexpr uid_t user = 60002;
	const kernel::Setting cap(cap_path, "2");
	const Pages pages(1);
	const auto expect_room_for_one = [&] {
		const Device device;
		REQUIRE(device.watch(pages, 1) == 0 && device.watch(pages, 2) == ENOSPC);
	};
	in_child([&] {
		REQUIRE(setresuid(user, 0, 0) == 0);
		const Device outside;
		REQUIRE(outside.watch(pages, 1) == 0);
		in_namespace_of(user, [&] {
			expect_room_for_one();
			become(1);
			expect_room_for_one();
			REQUIRE(unshare(CLONE_NEWUSER) == 0);
			expect_room_for_one();
		});
	});
}

TEST(the_users_of_a_namespace_that_root_made_have_a_cap_each)
{
	const kernel::Setting cap(cap_path, "2");
	const Pages pages(2);
	const Device outside;
	watch_each_page(outside, pages);
	in_namespace_of(0, [&] {
		const Device first;
		watch_each_page(first, pages);
		become(1);
		const Device second;
		watch_each_page(second, pages);
		REQUIRE(unshare(CLONE_NEWUSER) == 0 && Device().watch(pages, 1) == ENOSPC);
	});
}

TEST(refused_watches_do_not_count_against_the_cap)
{
	const kernel::Setting cap(cap_path, "2");
	as_user([] {
		const Device device(Device::with_flags);
		const Pages pages(1);
		REQUIRE(device.watch(pages, 1) == 0);
		for (int round = 0; round < 3; round++) {
			REQUIRE(device.watch(pages, 1) == EINVAL);
			REQUIRE(device.watch(nullptr, 1, 2, UMMUNOTIFY_REGISTER_ORDINARY) ==
				EFAULT);
		}
		REQUIRE(device.watch(pages, 2) == 0);
	});
}

TEST(a_mapped_counter_keeps_the_watches_and_the_module_after_close)
{
	require_guest();
	Device device;
	const Pages pages(3);
	watch_each_page(device, pages);
	device.counter_page();
	device.close();

	pages.discard(0);
	assert_int_equal(device.counter(), 1);
	assert_int_equal(live_objects("umn_watch"), 3);
	assert_int_equal(unload(), EWOULDBLOCK);
	device.unmap_counter();
	assert_true(no_watch_is_left() && module_is_unused());
}

TEST(exit_and_sigkill_release_the_watches_and_the_address_space)
{
	constexpr int rounds = 20;
	const long address_spaces = live_objects("mm_struct");
	as_user([] {
		for (int round = 0; round < rounds; round++) {
			const bool killed = round % 2;
			const pid_t child = spawn([&] {
				Device busy;
				const Device idle(Device::legacy, 0);
				const Pages pages(50);
				watch_each_page(busy, pages);
				pages.discard(0, 25);
				REQUIRE(busy.counter() == 25);
				if (killed)
					idle.next();
				_exit(0);
			});
			if (killed) {
				await_call(child, SYS_read);
				REQUIRE(kill(child, SIGKILL) == 0);
			}
			REQUIRE(fatal_signal(child) == (killed ? SIGKILL : 0));
		}
	});
	assert_true(no_watch_is_left() && module_is_unused());
	// An idle processor keeps hold of the last address space that it ran.
	assert_true(eventually(
		[&] { return live_objects("mm_struct") < address_spaces + rounds / 2; }));
}

TEST(watches_and_counters_are_charged_to_the_cgroup_and_given_back)
{
	constexpr long megabyte = 1 << 20;
	const Cgroup group;
	group.run([&] {
		const long at_first = group.charged();
		const Device device;
		watch_each_page(device, Pages(20'000));
		const long with_watches = group.charged();
		REQUIRE(with_watches > at_first + 2 * megabyte);

		std::vector<Device> devices(800);
		for (auto &one : devices)
			REQUIRE(one.counter() == 0);
		REQUIRE(group.charged() > with_watches + 3 * megabyte || !linux_is_at_least(5, 11));
	});
	assert_true(eventually([&] { return group.charged() < megabyte; }));
}

TEST(the_module_loads_again_and_again_and_starts_closed_to_users)
{
	require_guest();
	for (int round = 0; round < 10; round++) {
		reload("max_user_watches=1");
		as_user([] {
			const Device device;
			const Pages pages(1);
			REQUIRE(device.watch(pages, 1) == 0 && device.watch(pages, 2) == ENOSPC);
			pages.discard();
			expect_hint(device, 1, pages.at(0), page);
		});
	}
	reload("");
	assert_string_equal(kernel::first_word(cap_path).c_str(), "1048576");
}
