// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The race that the gate is for, played in a fixed order: one thread's unmap has taken effect, its
// event is unread, and another thread uses the address again. On one CPU, real-time priorities keep
// the reader from running meanwhile.
#include <malloc.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <climits>
#include <filesystem>
#include <semaphore>
#include <thread>

#include "counted.hpp"
#include "util/file.hpp"

using namespace test;

namespace {

constexpr int writable = PROT_READ | PROT_WRITE, anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

// 0 is that of ordinary threads, such as the reader.
void set_priority(int priority, pid_t thread = 0)
{
	const sched_param wanted{priority};
	REQUIRE(!sched_setscheduler(thread, priority ? SCHED_FIFO : SCHED_OTHER, &wanted));
}

pid_t find_reader()
{
	pid_t reader = 0;
	for (const auto &task : std::filesystem::directory_iterator("/proc/self/task"))
		if (auto name = vext::read_file((task.path() / "comm").c_str());
		    name && *name == "vext-uffd\n")
			reader = std::stoi(task.path().filename());
	REQUIRE(reader);
	return reader;
}

void map_at(char *addr, size_t length = page, int flags = MAP_FIXED_NOREPLACE)
{
	REQUIRE(mmap(addr, length, writable, anonymous | flags, -1, 0) == addr);
}

// Three pages, of which the middle one is cached, and a count that has settled.
class Race {
public:
	explicit Race(uint32_t flags, char *at = lonely_addresses(3 * page))
		: addr(at + page), cache_(pins_, {.flags = flags})
	{
		REQUIRE(channel.is_counted());
		map_at(at, 3 * page);
	}
	~Race() { munmap(addr - page, 3 * page); }

	// Whether a get moves the current bytes, after change on another thread and then reuse on
	// this one.
	bool is_fresh(const std::function<void()> &change, const std::function<void()> &reuse,
		      const std::function<void()> &during_change = {})
	{
		std::binary_semaphore ready(0), go(0);
		const std::jthread other([&] {
			set_priority(2);
			ready.release();
			go.acquire();
			change();
		});
		ready.acquire();
		REQUIRE(cache_.fresh(addr, page));
		REQUIRE(eventually([&] {
			channel.ask_often();
			return hit() && channel.is_settled();
		}));

		set_priority(3);
		set_priority(0, find_reader()); // it may have got ahead of the other thread
		go.release();
		if (during_change)
			during_change();
		set_priority(1); // the other thread now runs until it waits for the reader
		reuse();
		stamp(addr, page);
		const vext_mr *mr = cache_.get(addr, page);
		set_priority(0);
		const bool fresh = moves_current_bytes(*pins_.device, mr->lkey, addr, page);
		cache_.put(mr);
		return fresh;
	}

	bool is_fresh_after_munmap(const std::function<void()> &reuse)
	{
		return is_fresh([&] { REQUIRE(!munmap(addr, 2 * page)); }, reuse);
	}

	bool hit() { return cache_.has(addr, page); }

	char *const addr;
	const Channel channel;

private:
	Pins pins_;
	Cache cache_;
};

bool by_mmap(uint32_t flags)
{
	Race race(flags);
	return race.is_fresh_after_munmap([&] { map_at(race.addr); });
}

bool by_growing_in_place(uint32_t flags)
{
	Race race(flags);
	return race.is_fresh_after_munmap(
		[&] { REQUIRE(mremap(race.addr - page, page, 2 * page, 0) == race.addr - page); });
}

bool by_moving_there(uint32_t flags)
{
	Race race(flags);
	char *other = lonely_addresses(page);
	map_at(other);
	return race.is_fresh_after_munmap([&] {
		REQUIRE(mremap(other, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, race.addr) ==
			race.addr);
	});
}

bool by_moving_away(uint32_t flags)
{
	Race race(flags);
	const auto move = [&] {
		REQUIRE(mremap(race.addr, page, page, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, nullptr) !=
			MAP_FAILED);
	};
	return race.is_fresh(move, [] {});
}

bool by_shmat(uint32_t flags)
{
	Race race(flags);
	const int segment = shmget(IPC_PRIVATE, page, 0600);
	const bool fresh = race.is_fresh_after_munmap(
		[&] { REQUIRE(shmat(segment, race.addr, 0) == race.addr); });
	REQUIRE(!shmctl(segment, IPC_RMID, nullptr));
	return fresh;
}

// malloc gets enough beforehand, so that it leaves the break to us.
bool by_brk(uint32_t flags)
{
	REQUIRE(mallopt(M_TRIM_THRESHOLD, INT_MAX));
	std::vector<std::string>(256, std::string(16384, ' ')).clear();
	char *start = static_cast<char *>(sbrk(0));
	start += -reinterpret_cast<uintptr_t>(start) % page;
	Race race(flags, start);
	REQUIRE(!munmap(start, 3 * page) && !brk(start + 3 * page));
	const bool fresh = race.is_fresh([&] { REQUIRE(!brk(race.addr)); },
					 [&] {
						 REQUIRE(syscall(SYS_brk, race.addr + page) ==
							 reinterpret_cast<long>(race.addr + page));
					 });
	REQUIRE(!brk(start));
	return fresh;
}

// A process of its own, with this one's memory.
bool by_another_process(uint32_t flags)
{
	Race race(flags);
	const Buffer stack(64 * page);
	const auto child = [](void *addr) {
		map_at(static_cast<char *>(addr));
		return 0;
	};
	pid_t pid = 0;
	const bool fresh = race.is_fresh_after_munmap([&] {
		pid = clone(child, stack.addr(64), CLONE_VM | CLONE_VFORK | SIGCHLD, race.addr);
	});
	int status = 0;
	REQUIRE(waitpid(pid, &status, 0) == pid && status == 0);
	return fresh;
}

// MAP_FIXED is counted first, and shuts the gate only when it comes to a followed mapping. Many
// others lie before that one, so that the reader can come in between and find the gate open.
bool by_map_fixed(uint32_t flags)
{
	constexpr size_t before = 4000;
	char *const start = lonely_addresses((before + 3) * page);
	Race race(flags, start + before * page);
	for (size_t i = 0; i < before; i++)
		REQUIRE(mmap(start + i * page, page, i % 2 ? PROT_NONE : PROT_READ,
			     anonymous | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED);
	const pid_t reader = find_reader();
	const auto hit_meanwhile = [&] {
		while (race.channel.is_settled())
			std::this_thread::sleep_for(std::chrono::microseconds(200));
		set_priority(4, reader);
		race.channel.ask_often();
		set_priority(0, reader);
	};
	return race.is_fresh([&] { map_at(start, (before + 3) * page, MAP_FIXED); }, [] {},
			     hit_meanwhile);
}

// The control has neither gate nor counter. The kernel lets starved threads run now and then, so it
// gets several tries.
void check(bool (*way)(uint32_t cache_flags))
{
	bool control_is_fresh = true;
	for (int tries = 0; tries < 10 && control_is_fresh; tries++)
		control_is_fresh = way(VEXT_MR_CACHE_ORDERED_UNMAPS);
	REQUIRE(!control_is_fresh);
	REQUIRE(way(0) && way(0));
}

const bool added = [] {
	const std::pair<const char *, bool (*)(uint32_t)> ways[] = {
		{"mmap", by_mmap},
		{"map_fixed", by_map_fixed},
		{"growing_in_place", by_growing_in_place},
		{"moving_there", by_moving_there},
		{"moving_away", by_moving_away},
		{"shmat", by_shmat},
		{"brk", by_brk},
		{"a_process_that_shares_the_memory", by_another_process}};
	for (const auto &each : ways)
		add(std::string("counter_sees_reuse_by_") + each.first, [way = each.second] {
			need_root();
			in_child([&] { check(way); });
		});
	return true;
}();

} // namespace

TEST(counter_sees_reuse_in_a_pid_namespace)
{
	need_root();
	in_child([] {
		REQUIRE(!unshare(CLONE_NEWPID | CLONE_NEWNS));
		in_child([] {
			REQUIRE(getpid() == 1);
			REQUIRE(!mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr));
			REQUIRE(!mount("proc", "/proc", "proc", 0, nullptr));
			check(by_mmap);
		});
	});
}

TEST(counter_sees_reuse_after_it_is_unloaded)
{
	need_root();
	in_child([] {
		const Channel keeps_the_monitor;
		run_tool("unload");
		// The kernel would detach a program that nobody holds after a grace period.
		std::this_thread::sleep_for(std::chrono::seconds(1));
		check(by_mmap);
	});
	assert_false(Channel().is_counted());
	run_tool("load");
}
