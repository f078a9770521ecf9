// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The monitor against the model of libfabric, with and without unsubscribe.
#include <fcntl.h>
#include <sys/eventfd.h>

#include <csignal>
#include <cstring>
#include <deque>
#include <filesystem>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "model.hpp"
#include "stats.hpp"
#include "tests/support/cache.hpp"
#include "tests/support/process.hpp"

using namespace test;
using model::Domain;

namespace {

// An import lasts for the process, so each run has its own.
bool add_for_both(const std::string &name, void (*body)())
{
	for (const bool unsubscribes : {false, true})
		add(name + (unsubscribes ? "/2.1" : "/1.17"), [=] {
			monitor();
			in_child([=] {
				const Setting limit("VEXT_LIBFABRIC_MAX_WATCHES", "16");
				model::unsubscribes = unsubscribes;
				REQUIRE(vext_libfabric_import() == 0);
				body();
			});
		});
	return true;
}

void await_notify()
{
	REQUIRE(eventually([] { return model::notifies_running > 0; }));
}

std::set<int> open_descriptors()
{
	std::set<int> found;
	for (int fd = 0; fd < 1024; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			found.insert(fd);
	return found;
}

bool is_eventfd(int fd)
{
	return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd)) ==
	       "anon_inode:[eventfd]";
}

} // namespace

#define BOTH(name)                                                  \
	static void name();                                         \
	static const bool name##_added = add_for_both(#name, name); \
	static void name()

BOTH(the_second_registration_is_kept)
{
	Domain domain;
	const Buffer buffer;
	REQUIRE(use(domain, buffer).fresh && domain.size() == 0);
	REQUIRE(use(domain, buffer).fresh && domain.size() == 1);
	REQUIRE(use(domain, buffer).hit && domain.use(buffer.addr(1), page).hit);
	const auto stats = monitor_stats();
	REQUIRE(stats.deferred == 1 && stats.accepted == 1 && stats.hits == 2);
	REQUIRE(stats.watches == 1 && stats.max_watches == 16 && stats.refused == 0);
}

BOTH(a_change_between_pin_and_subscribe_is_not_cached)
{
	Domain domain;
	for (const int earlier_uses : {0, 1}) {
		const Buffer buffer;
		if (earlier_uses)
			use(domain, buffer);
		REQUIRE(!domain.use(buffer.addr(), buffer.length(), [&] {
				       remap_raw(buffer);
			       }).fresh);
		warm(domain, buffer);
	}
}

BOTH(another_threads_younger_watch_does_not_vouch_for_a_pin)
{
	Domain domain, other;
	const Buffer buffer;
	domain.use(buffer.addr(), buffer.length(), [&] {
		remap_raw(buffer);
		std::thread([&] { warm(other, buffer); }).join();
	});
	REQUIRE(domain.size() == 0);
	warm(domain, buffer);
}

BOTH(a_new_subscription_does_not_revive_an_old_entry)
{
	Domain first, second;
	for (const size_t offset : {0, 1}) {
		const Buffer buffer(8 * page);
		warm(first, buffer.addr(), 4 * page);
		{
			const std::lock_guard late(model::notify_gate);
			remap_raw(buffer);
			for (int i = 0; i < 4; i++)
				REQUIRE(second.use(buffer.addr(offset), 4 * page).fresh);
			REQUIRE(first.use(buffer.addr(), 4 * page).fresh);
		}
		warm(first, buffer.addr(), 4 * page);
		warm(second, buffer.addr(offset), 4 * page);
	}
}

BOTH(a_change_to_one_page_drops_the_entry_unasked)
{
	Domain domain;
	const Buffer changed, unchanged;
	warm(domain, changed);
	warm(domain, unchanged);
	remap_raw(changed.addr(3), page);
	REQUIRE(eventually([&] { return domain.size() == 1; }));
	REQUIRE(monitor_stats().watches == 1 && monitor_stats().invalidations == 1);
	REQUIRE(use(domain, unchanged).hit);
}

BOTH(one_domains_unsubscribe_leaves_the_others_entry_watched)
{
	Domain staying;
	const Buffer buffer;
	warm(staying, buffer);
	{
		Domain leaving;
		// A new thread's first subscription is turned down, and then unsubscribed.
		std::thread([&] { warm(leaving, buffer); }).join();
	}
	REQUIRE(use(staying, buffer).hit);
	remap_raw(buffer);
	REQUIRE(eventually([&] { return staying.size() == 0; }));
}

BOTH(an_unsubscribed_range_needs_no_notify)
{
	Domain domain(1);
	const Buffer evicted, kept;
	warm(domain, evicted);
	warm(domain, kept);
	const std::lock_guard never(model::notify_gate);
	remap_raw(evicted);
	if (model::unsubscribes)
		warm(domain, evicted);
	else
		await_notify();
}

BOTH(watches_stay_bounded_and_an_ended_one_takes_its_entry)
{
	Domain domain;
	std::deque<Buffer> buffers(100);
	for (const Buffer &buffer : buffers) {
		warm(domain, buffer);
		REQUIRE(monitor_stats().watches <= 16);
	}
	REQUIRE(eventually([&] { return domain.size() == 16; }));
	REQUIRE(monitor_stats().evictions >= 84);
	for (const Buffer &buffer : buffers) {
		remap_raw(buffer);
		REQUIRE(use(domain, buffer).fresh);
	}
}

BOTH(buffers_used_once_do_not_push_out_one_in_use)
{
	Domain domain;
	const Buffer hot;
	warm(domain, hot);
	for (const Buffer &once : std::deque<Buffer>(100))
		use(domain, once);
	REQUIRE(monitor_stats().watches <= 16 && use(domain, hot).hit);
}

BOTH(shared_memory_is_watched_or_else_uncached)
{
	Domain domain;
	Buffer buffer;
	buffer.map(MAP_SHARED | MAP_ANONYMOUS);
	for (int i = 0; i < 4; i++)
		REQUIRE(use(domain, buffer).fresh);
	const bool watched = monitor() == VEXT_MONITOR_UMMUNOTIFY;
	REQUIRE(domain.size() == watched && monitor_stats().refused == (watched ? 0 : 4));
	REQUIRE(madvise(buffer.addr(), buffer.length(), MADV_REMOVE) == 0);
	REQUIRE(use(domain, buffer).fresh);
}

BOTH(the_last_domain_releases_everything_and_another_starts_anew)
{
	const size_t fds = count_fds();
	const Buffer buffer;
	for (int round = 0; round < 3; round++) {
		REQUIRE(eventually([] { return count_library_threads() == 0; }));
		REQUIRE(count_fds() == fds && monitor_stats().max_watches == 0);
		remap_raw(buffer);
		Domain domain;
		warm(domain, buffer);
	}
}

BOTH(stop_does_not_wait_for_a_notify)
{
	const Buffer buffer;
	{
		const std::lock_guard blocked(model::notify_gate);
		Domain domain;
		warm(domain, buffer);
		remap_raw(buffer);
		await_notify();
	}
	REQUIRE(eventually([] { return count_library_threads() == 0; }));
}

BOTH(files_that_take_the_numbers_of_closed_descriptors_are_left_alone)
{
	// ThreadSanitizer takes closing a descriptor that is in use for a race.
	skip_unless(!sanitized, "a build with no sanitizer");
	// With this channel open first, the descriptors that follow are the adapter's alone.
	REQUIRE(notify_ops().create_channel(nullptr));
	const std::set<int> before = open_descriptors();
	auto domain = std::make_unique<Domain>();
	const Buffer buffer;
	warm(*domain, buffer);

	// It is always readable, and a read or a write would change its count.
	const int own = eventfd(7, EFD_NONBLOCK);
	std::set<int> taken;
	for (const int fd : open_descriptors())
		if (!before.contains(fd) && fd != own && is_eventfd(fd))
			taken.insert(dup2(own, fd));
	REQUIRE(taken.size() >= 2);
	// Stopping and continuing makes a sleeping poll look at its numbers again.
	in_child([] {
		REQUIRE(!kill(getppid(), SIGSTOP) && !usleep(20'000) && !kill(getppid(), SIGCONT));
	});
	// A channel that has lost its descriptor stops the monitor too.
	REQUIRE(eventually([] { return count_library_threads() == 0; }));

	remap_raw(buffer);
	for (int i = 0; i < 3; i++)
		REQUIRE(use(*domain, buffer).fresh);
	domain.reset();
	eventfd_t count = 0;
	REQUIRE(eventfd_read(own, &count) == 0 && count == 7);
	for (const int fd : taken)
		REQUIRE(close(fd) == 0);
}

BOTH(stop_does_not_wait_for_a_thread_that_cannot_be_woken)
{
	skip_unless(!sanitized, "a build with no sanitizer");
	REQUIRE(notify_ops().create_channel(nullptr));
	const std::set<int> before = open_descriptors();
	Domain domain;
	const Buffer buffer;
	warm(domain, buffer);
	for (const int fd : open_descriptors())
		if (!before.contains(fd) && is_eventfd(fd))
			close(fd);
}

BOTH(a_child_trusts_no_inherited_entry_and_can_start_anew)
{
	auto domain = std::make_unique<Domain>();
	const Buffer buffer;
	warm(*domain, buffer);
	in_child([&] { REQUIRE(!model::valid(buffer)); });
	warm(*domain, buffer);
	REQUIRE(model::valid(buffer));

	// The child shares the device, and must find none of the parent's pins to release.
	remap_raw(buffer);
	REQUIRE(eventually([&] { return domain->size() == 0; }));
	in_child([&] {
		domain.reset();
		Domain own;
		warm(own, buffer);
	});
}

BOTH(fork_waits_for_a_notify)
{
	Domain domain;
	const Buffer buffer;
	warm(domain, buffer);
	// It runs before the monitor's handler, which was installed earlier.
	REQUIRE(!pthread_atfork([] { model::notify_gate.unlock(); }, nullptr, nullptr));
	model::notify_gate.lock();
	remap_raw(buffer);
	await_notify();
	in_child([] { REQUIRE(model::notifies_running == 0 && model::cache_lock.try_lock()); });
}

BOTH(threads_that_reuse_addresses_never_move_old_bytes)
{
	Domain first(8), second(8);
	const auto work = [&](unsigned own_seed) {
		std::minstd_rand random(own_seed);
		for (size_t left = operations(1000); left; left--) {
			// Where the kernel likes, which is where another thread has just unmapped.
			auto *addr =
				static_cast<char *>(mmap(nullptr, 4 * page, PROT_READ | PROT_WRITE,
							 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
			REQUIRE(addr != MAP_FAILED);
			for (int i = 0; i < 8; i++)
				REQUIRE((random() % 2 ? first : second)
						.use(addr + random() % 2 * page, 3 * page)
						.fresh);
			REQUIRE(munmap(addr, 4 * page) == 0);
		}
	};
	{
		std::vector<std::jthread> threads;
		const unsigned base = seed();
		for (unsigned i = 0; i < 3; i++)
			threads.emplace_back(work, base + i);
	}
	REQUIRE(monitor_stats().hits > 0 && monitor_stats().invalidations > 0);
}

TEST(a_failed_import_says_why_and_can_be_repeated)
{
	in_child([] {
		for (const char *name : {"VEXT_LIBFABRIC_MAX_WATCHES", "VEXT_MONITOR"})
			for (const char *value : {"0", "-1", "7 or so", "99999999999999999999"}) {
				const Setting bad(name, value);
				REQUIRE(vext_libfabric_import() == EINVAL);
				REQUIRE(std::strstr(ibv_ext_last_error(), name));
			}
		model::import_result = -EBUSY;
		REQUIRE(vext_libfabric_import() == EBUSY);
		REQUIRE(std::strstr(ibv_ext_last_error(), "another monitor"));
		model::import_result = 0;
		REQUIRE(!vext_libfabric_import() && !vext_libfabric_import());
		REQUIRE(model::imports == 1);
	});
}

TEST(a_disabled_cache_stays_disabled)
{
	in_child([] {
		const Setting disabled("FI_MR_CACHE_MONITOR", "disabled");
		REQUIRE(vext_libfabric_import() == 0 && model::imports == 0);
	});
}

TEST(the_limit_follows_libfabrics)
{
	in_child([] {
		const Setting count("FI_MR_CACHE_MAX_COUNT", "5000");
		REQUIRE(vext_libfabric_import() == 0);
		const Domain domain;
		REQUIRE(monitor_stats().max_watches == 20000);
	});
}

TEST(without_a_monitor_nothing_is_cached)
{
	// The second is one that went bad between the import and the domain.
	for (const char *value : {"none", "nonsense"})
		in_child([=] {
			REQUIRE(vext_libfabric_import() == 0);
			const Setting forced("VEXT_MONITOR", value);
			Domain domain;
			const Buffer buffer;
			for (int i = 0; i < 4; i++)
				REQUIRE(use(domain, buffer).fresh && domain.size() == 0);
		});
}

TEST(exit_closes_the_monitor_unless_a_domain_uses_it)
{
	// Their own checks at exit do not work in the child of a threaded process.
	skip_unless(!sanitized, "a build with no sanitizer");
	in_child([] {
		REQUIRE(vext_libfabric_import() == 0);
		model::on_close = [] { _exit(0); };
		std::exit(1);
	});
	in_child([] {
		REQUIRE(vext_libfabric_import() == 0);
		model::on_close = [] { _exit(1); };
		Domain domain;
		const Buffer buffer;
		warm(domain, buffer);
		model::notify_gate.lock();
		remap_raw(buffer);
		await_notify();
		std::exit(0);
	});
}

TEST(query_checks_its_arguments)
{
	struct {
		vext_libfabric_stats known;
		uint64_t later;
	} longer{{}, 1};
	assert_int_equal(vext_libfabric_query(nullptr, sizeof(longer.known)), EINVAL);
	assert_int_equal(vext_libfabric_query(&longer.known, 0), EINVAL);
	assert_int_equal(vext_libfabric_query(&longer.known, sizeof(longer)), E2BIG);
	longer.later = 0;
	assert_int_equal(vext_libfabric_query(&longer.known, sizeof(longer)), 0);
}
