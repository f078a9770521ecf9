// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Programs in which caching does not pay, with default settings and real pins, beside bare pins.
#include <cstring>
#include <thread>

#include "pinners.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;
using test::mebibyte;
using test::page;

// Nanoseconds to map a buffer, write to it, use it so many times and unmap it.
template <typename Pinner> double short_lives(size_t length, size_t uses)
{
	Pinner pinner;
	return mean_time([&] {
		const Arena buffer(length);
		test::stamp(buffer.start, length);
		for (size_t i = 0; i < uses; i++)
			pinner.use(buffer.start, length);
	});
}

enum class Side {
	gets,
	neighbour
};

// One thread uses 16 buffers of 64 KiB, while another changes a page of the same mapping without
// pause. Nanoseconds for a step of either.
template <typename Pinner> double beside_neighbour(bool unmaps, Side side)
{
	constexpr size_t buffers = 16, length = 64 << 10;
	Pinner pinner;
	const Arena arena((buffers + 1) * length);
	test::stamp(arena.start, (buffers + 1) * length);
	const std::function<void()> get = [&, next = size_t{0}]() mutable {
		pinner.use(arena.start + next++ % buffers * length, length);
	};
	const std::function<void()> change = [&, spare = arena.start + buffers * length + page] {
		*spare = 1;
		if (unmaps)
			REQUIRE(mmap(spare, page, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1,
				     0) == spare);
		else
			REQUIRE(madvise(spare, page, MADV_DONTNEED) == 0);
	};
	get();
	const std::jthread other([&](const std::stop_token &stop) {
		while (!stop.stop_requested())
			(side == Side::gets ? change : get)();
	});
	return mean_time(side == Side::gets ? get : change);
}

// Nanoseconds to grow or shrink a buffer as realloc does, and to use its start.
template <typename Pinner> double reallocs()
{
	Pinner pinner;
	size_t length = mebibyte;
	void *buffer =
		mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const double time = mean_time([&] {
		const size_t next = length < 4 * mebibyte ? length + mebibyte : mebibyte;
		buffer = mremap(buffer, std::exchange(length, next), next, MREMAP_MAYMOVE);
		REQUIRE(buffer != MAP_FAILED);
		pinner.use(buffer, page);
	});
	munmap(buffer, length);
	return time;
}

// Nanoseconds to use a page of shared memory. It is not kept unless a monitor is named that can.
template <typename Pinner> double never_kept(const char *monitor)
{
	const test::Setting named("VEXT_MONITOR", monitor);
	Pinner pinner;
	test::Buffer buffer(page);
	buffer.map(MAP_SHARED | MAP_ANONYMOUS);
	return mean_time([&] { pinner.use(buffer.addr(), page); });
}

// Nanoseconds to use a page of one of 100 large mappings, and invalidate it.
template <typename Pinner> double invalidated()
{
	constexpr size_t count = 100, size = 32 * mebibyte;
	Pinner pinner;
	const Arena arena(count * size);
	madvise(arena.start, count * size, MADV_NOHUGEPAGE);
	for (size_t i = 1; i <= count; i++)
		REQUIRE(!mprotect(arena.start + i * size - page, page, PROT_NONE));
	return mean_time([&, next = size_t{0}]() mutable {
		pinner.use_and_invalidate(arena.start + next++ % count * size, page);
	});
}

template <typename Pinner> void add_cases(const std::string &who)
{
	for (const size_t kibibytes : {4, 64, 1024, 16384})
		for (const size_t uses : {1, 12})
			add("churn-" + std::to_string(kibibytes) + "-" + std::to_string(uses) + who,
			    [=] { return short_lives<Pinner>(kibibytes << 10, uses); });
	for (const bool unmaps : {false, true}) {
		const std::string name = unmaps ? "churn-unmaps" : "churn-discards";
		const std::string gets = "-gets" + who, neighbour = "-neighbour" + who;
		add(name + gets, [=] { return beside_neighbour<Pinner>(unmaps, Side::gets); });
		add(name + neighbour,
		    [=] { return beside_neighbour<Pinner>(unmaps, Side::neighbour); });
	}
	add("churn-shared" + who, [] { return never_kept<Pinner>("userfaultfd"); });
	add("churn-none" + who, [] { return never_kept<Pinner>("none"); });
	bench::add("churn-invalidate" + who, invalidated<Pinner>);
	bench::add("churn-realloc" + who, reallocs<Pinner>);
}

const bool added = [] {
	add_cases<Cached<Ours>>("/ours");
	add_cases<Uncached>("/plain");
	add("short-lives/ucx", [] { return short_lives<Cached<Ucx>>(64 << 10, 1); });
	return true;
}();

} // namespace
} // namespace bench
