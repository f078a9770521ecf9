// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Which mappings the userfaultfd monitor follows, for how long, and at what cost.
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#include <thread>

#include "client.hpp"
#include "hooks.hpp"
#include "tests/races/crew.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/kernel_files.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

// Adds a test that runs in a child, both with PROCMAP_QUERY if the kernel has it, and without.
bool add_both_ways(const char *name, void (*body)())
{
	return add(name, [body] {
		monitor();
		in_child(body);
		in_child([body] {
			deny_ioctl(procmap_query, EPERM);
			body();
		});
	});
}

#define TEST_BOTH_WAYS(name)                                         \
	static void name();                                          \
	static const bool name##_added = add_both_ways(#name, name); \
	static void name()

char *map_at(char *addr, size_t length = page)
{
	REQUIRE(mmap(addr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		     -1, 0) == addr);
	stamp(addr, length);
	return addr;
}

// How many mappings start in this range.
size_t mappings_in(const char *start, size_t length)
{
	std::ifstream maps("/proc/self/maps");
	size_t count = 0;
	for (std::string line; std::getline(maps, line);)
		count +=
			std::stoul(line, nullptr, 16) - reinterpret_cast<uintptr_t>(start) < length;
	return count;
}

bool is_let_go(const void *addr)
{
	return eventually([&] { return !is_followed(addr); });
}

} // namespace

TEST_BOTH_WAYS(the_whole_mapping_is_followed_and_no_more)
{
	Client client;
	for (const size_t pages : {1, 2, 3, 8, 37, 1000})
		for (const size_t watched : {size_t{0}, pages / 2, pages - 1}) {
			const Buffer buffer((pages + 2) * page);
			REQUIRE(!mprotect(buffer.addr(1), pages * page, PROT_READ));
			REQUIRE(client.watch(buffer.addr(1 + watched)));
			REQUIRE(mappings_in(buffer.addr(), buffer.length()) == 3);
			REQUIRE(!is_followed(buffer.addr()) && is_followed(buffer.addr(1)));
			REQUIRE(!is_followed(buffer.addr(pages + 1)));
			REQUIRE(msync(buffer.addr(pages + 2), page, MS_ASYNC) == -1);
		}
}

TEST_BOTH_WAYS(each_kind_of_memory_gets_its_answer)
{
	Client client;
	const auto answer = [&](void *addr) {
		client.watch(addr, 1);
		return client.refusal;
	};
	Buffer buffer;
	int on_stack = 0;
	REQUIRE(answer(&on_stack) == VEXT_MMU_REFUSED_NOTHING);
	REQUIRE(!mlock(buffer.addr(), buffer.length()) && !answer(buffer.addr(1)));
	buffer.unmap();
	REQUIRE(answer(buffer.addr()) == VEXT_MMU_REFUSED_UNMAPPED);
	buffer.map();
	REQUIRE(!mprotect(buffer.addr(), buffer.length(), PROT_NONE));
	for (int i = 0; i < 2; i++)
		REQUIRE(answer(buffer.addr(1)) == VEXT_MMU_REFUSED_DEVICE_MEMORY);

	const int file = memfd_create("file", 0);
	REQUIRE(ftruncate(file, static_cast<off_t>(buffer.length())) == 0);
	for (const int flags : {MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED, MAP_PRIVATE}) {
		buffer.map(flags, file);
		REQUIRE(answer(buffer.addr(1)) == VEXT_MMU_REFUSED_MEMORY_KIND);
		REQUIRE(!is_followed(buffer.addr(1)));
	}
}

TEST_BOTH_WAYS(no_watch_reads_the_list_of_mappings)
{
	Client client;
	Buffer shared, fresh;
	shared.map(MAP_SHARED | MAP_ANONYMOUS);
	const auto bytes_read = [] {
		return kernel::number_after("/proc/thread-self/io", "rchar:");
	};
	const long before = bytes_read();
	for (int i = 0; i < 100; i++) {
		fresh.map();
		REQUIRE(!client.watch(shared.addr()));
		client.unwatch(client.watch(fresh.addr()));
	}
	REQUIRE(bytes_read() - before < 500); // the file with the count has been read once
}

TEST(a_gated_hit_is_one_system_call_and_a_watch_in_a_followed_mapping_two)
{
	Client client;
	const Buffer buffer;
	const auto check = [&] { REQUIRE(notify_ops().check(client.channel) == 0); };
	const auto watch = [&] { client.unwatch(client.watch(buffer.addr(1))); };
	assert_non_null(client.watch(buffer.addr()));
	assert_int_equal(count_system_calls(check, check), 1);
	assert_int_equal(count_system_calls(watch, watch), 2);
}

TEST_BOTH_WAYS(a_mapping_is_let_go_with_its_last_watch)
{
	Client first, second;
	const Buffer buffer;
	vext_mmu_watch *head = first.watch(buffer.addr()), *tail = second.watch(buffer.addr(3));
	first.unwatch(head);
	REQUIRE(is_followed(buffer.addr()));
	// The program splits it, and all the pieces go.
	REQUIRE(!mprotect(buffer.addr(1), page, PROT_NONE));
	second.unwatch(tail);
	for (size_t i = 0; i < 4; i++)
		REQUIRE(!is_followed(buffer.addr(i)));

	// So does what a refused watch had followed.
	REQUIRE(!first.watch(buffer.addr(), buffer.length()) && !is_followed(buffer.addr()));
}

TEST_BOTH_WAYS(what_an_event_leaves_without_a_watch_is_let_go_with_no_call)
{
	Client client;
	const Buffer discarded, cut, moved, target(8 * page);
	for (const Buffer *each : {&discarded, &cut, &moved})
		REQUIRE(client.watch(each->addr()));
	REQUIRE(!madvise(discarded.addr(), page, MADV_DONTNEED) && !munmap(cut.addr(1), page));
	REQUIRE(mremap(moved.addr(), moved.length(), target.length(), MREMAP_MAYMOVE | MREMAP_FIXED,
		       target.addr()) == target.addr());
	REQUIRE(is_let_go(discarded.addr()) && is_let_go(cut.addr(2)));
	REQUIRE(is_let_go(target.addr()) && mappings_in(target.addr(), target.length()) == 1);
	REQUIRE(is_followed(cut.addr()) && client.read_events() == 2);
}

TEST_BOTH_WAYS(a_mapping_that_has_grown_or_merged_is_let_go_whole_and_not_before_its_time)
{
	Client client;
	char *start = lonely_addresses(8 * page);
	vext_mmu_watch *low = client.watch(map_at(start, 2 * page));
	REQUIRE(mremap(start, 2 * page, 4 * page, 0) == start);
	// With no page of its own yet, it merges as soon as it is followed.
	REQUIRE(mmap(start + 4 * page, page, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
	vext_mmu_watch *high = client.watch(start + 4 * page);
	const size_t mappings = mappings_in(start, 8 * page);
	client.unwatch(low);
	REQUIRE(is_followed(start + 4 * page) && mappings_in(start, 8 * page) == mappings);
	client.unwatch(high);
	for (size_t i = 0; i < 5; i++)
		REQUIRE(!is_followed(start + i * page));
}

TEST(a_mapping_that_grows_while_it_is_being_let_go_is_not_left_split)
{
	monitor();
	in_child([] {
		static char *start = map_at(lonely_addresses(16 * page), 2 * page);
		static std::atomic<bool> grow{false};
		system_call_hook = [](long, unsigned long request) {
			if (request == UFFDIO_UNREGISTER && grow.exchange(false))
				REQUIRE(mremap(start, 2 * page, 4 * page, 0) == start);
			return 0;
		};
		Client client;
		vext_mmu_watch *watch = client.watch(start);
		grow = true;
		client.unwatch(watch);
		REQUIRE(is_let_go(start) && !grow && is_let_go(start + 3 * page));
		REQUIRE(mremap(start, 4 * page, 8 * page, 0) == start);
	});
}

// It may be about to grow again, and letting go just then would split it.
TEST(a_mapping_that_has_just_shrunk_is_left_alone_while_others_are_let_go)
{
	using namespace std::chrono_literals;
	Client client;
	const Buffer other, buffer;
	REQUIRE(client.watch(other.addr()) && client.watch(buffer.addr(3)));
	REQUIRE(!madvise(other.addr(), page, MADV_DONTNEED));
	std::this_thread::sleep_for(7ms);
	const auto start = std::chrono::steady_clock::now();
	REQUIRE(mremap(buffer.addr(), buffer.length(), page, 0) == buffer.addr());
	assert_true(is_let_go(buffer.addr()));
	assert_true(std::chrono::steady_clock::now() - start >= 10ms);
}

TEST(a_large_mapping_is_not_let_go_for_every_watch_and_yet_in_the_end)
{
	monitor();
	in_child([] {
		static std::atomic<size_t> times{0};
		system_call_hook = [](long, unsigned long request) {
			times += request == UFFDIO_UNREGISTER;
			return 0;
		};
		Client client;
		constexpr size_t length = 256 * mebibyte, rounds = 200;
		char *start = lonely_addresses(length);
		REQUIRE(mmap(start, length, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start);
		for (size_t i = 0; i < rounds; i++)
			client.unwatch(client.watch(start));
		REQUIRE(times < rounds / 10 && is_let_go(start));
	});
}

TEST(a_watch_that_comes_while_its_mapping_is_being_let_go_is_not_lost)
{
	monitor();
	in_child([] {
		const auto device = open_device();
		Buffer buffer, other;
		std::jthread rival;
		std::atomic<Client *> rivals{nullptr};
		std::atomic<bool> done{false};
		system_call_hook = [&](long, unsigned long request) {
			Client *client =
				request == UFFDIO_UNREGISTER ? rivals.exchange(nullptr) : nullptr;
			if (!client)
				return 0;
			// The decision has been made. Meanwhile a followed mapping moves to that
			// address, and gets a watch, which should wait for us.
			rival = std::jthread([&, client] {
				REQUIRE(mremap(other.addr(), other.length(), other.length(),
					       MREMAP_MAYMOVE | MREMAP_FIXED,
					       buffer.addr()) == buffer.addr());
				REQUIRE(client->fresh(*device, buffer));
				done = true;
			});
			for (int waits = 0; waits < 200 && !done; waits++)
				usleep(1000);
			return 0;
		};
		Client first, second;
		REQUIRE(first.watch(other.addr()));
		vext_mmu_watch *last = first.watch(buffer.addr());
		rivals = &second;
		first.unwatch(last);
		REQUIRE(rival.joinable());
		rival.join();
		REQUIRE(second.keeps_a_pin());
		buffer.map();
		REQUIRE(second.fresh(*device, buffer));
	});
}

TEST_BOTH_WAYS(threads_that_watch_and_unwatch_in_one_mapping_hear_of_every_change)
{
	const Buffer buffer(3 * page);
	std::array<Client, 3> clients;
	run_crew(clients.size(), operations(6000), [&](size_t thread, Random &random) {
		Client &client = clients[thread];
		vext_mmu_watch *watch = client.watch(buffer.addr(thread));
		if (!watch)
			return;
		if (random() % 2) {
			REQUIRE(!madvise(buffer.addr(thread), page, MADV_DONTNEED));
			REQUIRE(client.read_events() == 1);
		}
		client.unwatch(watch);
	});
	REQUIRE(is_let_go(buffer.addr()) && mappings_in(buffer.addr(), buffer.length()) == 1);
}

TEST_BOTH_WAYS(buffers_that_are_mapped_one_by_one_still_merge)
{
	constexpr size_t buffers = 3000, free_seams = 2048;
	// The watches stay, or each goes just before the next comes.
	for (const bool keep : {true, false}) {
		Client client;
		char *start = lonely_addresses(buffers * page);
		vext_mmu_watch *last = nullptr;
		for (size_t i = buffers; i--;) {
			map_at(start + i * page);
			if (last && !keep)
				client.unwatch(last);
			last = client.watch(start + i * page);
			REQUIRE(last || buffers - i > 1000);
		}
		REQUIRE(mappings_in(start, buffers * page) < free_seams + 40);
		// Those that were refused are watched once they have been asked for a few times.
		for (int pass = 0; pass <= 4; pass++)
			for (size_t i = 0; i < buffers - free_seams; i++)
				REQUIRE(client.watch(start + i * page) || pass < 4);
	}
}

TEST_BOTH_WAYS(buffers_that_come_and_go_are_always_watched)
{
	Client client;
	// New neighbours that do not stay.
	for (int i = 0; i < 200; i++) {
		char *start = lonely_addresses(2 * page);
		REQUIRE(client.watch(map_at(start)) && client.watch(map_at(start + page)));
		REQUIRE(!munmap(start, 2 * page));
	}
	// Replacements among others that stay.
	const Buffer row(600 * page);
	for (size_t i = 0; i < 600; i++)
		REQUIRE(client.watch(row.addr(i)));
	for (size_t i = 1; i < 599; i += 2)
		REQUIRE(client.watch(map_at(row.addr(i))));
	REQUIRE(client.read_events() == 400 + 299);
}
