// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Misses that register more than their own pages, and refusals that are remembered.
#include <sys/syscall.h>

#include <random>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"
#include "util/maps_file.hpp"

using namespace test;

namespace {

constexpr size_t steps = 200;

// A cache that adds up what it is asked for, and what it registers.
struct Stream {
	explicit Stream(vext_mr_cache_attr attr = {}) : cache(pins, attr)
	{
		pins.before_reg = [this](const vext_mr_request &request) {
			registered += request.length;
			widest = std::max(widest, request.length);
			return request.length > largest_mr ? EINVAL : 0;
		};
	}

	void use(size_t first_page, size_t pages, unsigned access = local, unsigned flags = 0)
	{
		asked += pages * page;
		const vext_mr *mr = cache.get(buffer.addr(first_page), pages * page, access, flags);
		cache.put(mr);
	}

	void expect_thrift(size_t most_registrations, size_t pages_in_use)
	{
		assert_in_range(pins.regs, 1, most_registrations);
		assert_in_range(cache.stats().pinned_bytes, page, 2 * pages_in_use * page);
		assert_in_range(registered, page, 5 * asked);
		assert_true(cache.fresh(buffer.addr(pages_in_use - 1), page));
	}

	Buffer buffer{3 * steps * page};
	Pins pins;
	Cache cache;
	size_t asked = 0, registered = 0, widest = 0, largest_mr = SIZE_MAX;
};

} // namespace

TEST(a_buffer_that_grows_has_one_entry_and_few_registrations)
{
	Stream stream;
	for (size_t pages = 1; pages <= steps; pages++)
		stream.use(0, pages);
	stream.expect_thrift(steps / 10, steps);
	const auto stats = stream.cache.stats();
	assert_true(stats.regions == 1 && stats.merges == stats.misses - 1 && !stats.evictions);
}

TEST(a_window_that_slides_and_an_array_in_chunks_are_registered_ahead)
{
	for (const size_t window : {1, 4}) {
		Stream stream;
		for (size_t first = 0; first < steps; first++)
			stream.use(first, window);
		stream.expect_thrift(steps / 10, steps + window - 1);
	}
}

TEST(neighbours_that_share_a_page_do_not_end_together)
{
	Pins pins(open_counter());
	Cache cache(pins);
	const Buffer buffer(9 * page);
	char *const first = buffer.addr(), *const second = first + 4 * page + 16;
	cache.put(cache.get(first, 4 * page + 16));
	cache.put(cache.get(second, 4 * page));
	assert_int_equal(cache_ops().invalidate(cache, buffer.addr(8), page), 0);
	assert_false(cache.has(second, 4 * page));
	assert_true(cache.has(first, 4 * page + 16));
}

TEST(random_slices_are_merged)
{
	Stream stream;
	std::mt19937 random(1);
	for (int i = 0; i < 1000; i++)
		stream.use(random() % (steps - 16), 1 + random() % 16);
	stream.expect_thrift(100, steps);
}

TEST(a_stream_that_cannot_be_registered_ahead_is_not_registered_again_and_again)
{
	Stream stream;
	for (size_t first = steps; first--;)
		stream.use(first, 2);
	stream.expect_thrift(steps, steps);
}

TEST(a_remote_key_is_wider_only_with_cover)
{
	for (const unsigned flags : {0U, unsigned{VEXT_MR_COVER}}) {
		Stream stream({.flags = VEXT_MR_CACHE_KEEP_KEYS});
		for (size_t first = 0; first < 20; first++) {
			stream.use(first, 2);
			stream.widest = 0;
			stream.use(first, 2, remote_write, flags);
			assert_true(flags || stream.widest == 2 * page);
		}
		assert_int_equal(stream.cache.has(stream.buffer.addr(20), 2 * page, remote_write,
						  VEXT_MR_COVER),
				 flags != 0);
	}
}

TEST(tight_and_exclusive_gets_are_neither_widened_nor_ended)
{
	for (const unsigned flags : {VEXT_MR_TIGHT, VEXT_MR_EXCLUSIVE}) {
		Stream stream;
		for (size_t first = 0; first < 20; first++)
			stream.use(first, 2, local, flags);
		assert_int_equal(stream.widest, 2 * page);
		stream.use(0, 30);
		assert_int_equal(stream.cache.stats().regions, 21);
	}
}

TEST(no_page_is_made_resident_or_copied)
{
	for (const bool zero_pages : {false, true}) {
		Stream stream;
		char *const beyond = stream.buffer.addr(10);
		assert_int_equal(
			madvise(stream.buffer.addr(), stream.buffer.length(), MADV_NOHUGEPAGE), 0);
		assert_int_equal(madvise(beyond, 10 * page, MADV_DONTNEED), 0);
		for (size_t at = 0; zero_pages && at < 10 * page; at += page)
			static_cast<void>(*static_cast<volatile char *>(beyond + at));
		for (size_t first = 0; first < 10; first++)
			stream.use(first, 1);
		assert_true(stream.pins.regs < 10 && !stream.cache.has(beyond, page));
		assert_true(zero_pages || !vext::is_resident(vext::Range::of(beyond, page)));
	}
}

TEST(pages_that_are_purged_while_room_is_made_stay_away)
{
	admit_everything();
	Stream stream({.max_regions = 3});
	assert_int_equal(madvise(stream.buffer.addr(), stream.buffer.length(), MADV_NOHUGEPAGE), 0);
	char *const ahead = stream.buffer.addr(4);
	stream.pins.before_dereg = [&](ibv_mr *) {
		return madvise(ahead, 2 * page, MADV_DONTNEED);
	};
	for (size_t first = 0; first < 4; first++)
		stream.use(first, 1);
	assert_true(stream.pins.deregs && !vext::is_resident(vext::Range::of(ahead, page)));
}

TEST(a_walk_makes_no_call_that_a_hardened_service_is_denied)
{
	Stream stream;
	stream.use(0, 1);
	intercept_system_calls(
		{SYS_mincore}, [](long) { return REQUIRE(!"mincore"), 0; },
		[&] {
			for (size_t first = 1; first < 20; first++)
				stream.use(first, 1);
		});
	assert_in_range(stream.pins.regs, 1, 10);
}

TEST(a_walk_does_not_run_into_the_memory_of_a_source)
{
	Stream stream;
	const vext_mr_source source{sizeof(source), "above", stream.buffer.addr(10),
				    [](void *start, void *addr, vext_mr_extent *) {
					    return addr < start ? ENOENT : EOPNOTSUPP;
				    },
				    nullptr};
	assert_int_equal(cache_ops().add_source(stream.cache, &source), 0);
	for (size_t first = 0; first < 10; first++)
		stream.use(first, 1);
	assert_false(stream.cache.has(stream.buffer.addr(10), page));
}

TEST(a_walk_stops_at_the_end_of_its_mapping)
{
	Stream stream;
	assert_int_equal(madvise(stream.buffer.addr(10), 10 * page, MADV_DONTDUMP), 0);
	for (size_t first = 0; first < 10; first++)
		stream.use(first, 1);
	assert_true(stream.pins.regs < 10 && stream.cache.stats().pinned_bytes == 10 * page);
}

TEST(a_mapping_that_has_had_a_discard_is_not_registered_ahead)
{
	skip_unless(monitor() == VEXT_MONITOR_USERFAULTFD, "userfaultfd");
	Stream stream;
	stream.use(0, 1);
	assert_int_equal(madvise(stream.buffer.addr(2 * steps), page, MADV_DONTNEED), 0);
	for (size_t first = 1; first < 20; first++)
		stream.use(first, 1);
	assert_int_equal(stream.widest, page);
}

TEST(a_change_in_what_was_registered_ahead_is_seen)
{
	Stream stream;
	for (size_t first = 0; first < 10; first++)
		stream.use(first, 1);
	assert_true(stream.cache.has(stream.buffer.addr(11), page));
	assert_int_equal(madvise(stream.buffer.addr(11), page, MADV_DONTNEED), 0);
	assert_true(stream.cache.fresh(stream.buffer.addr(11), page));
}

TEST(where_the_wider_range_fails_or_does_not_fit_the_requests_own_is_kept)
{
	admit_everything();
	for (const bool fails : {true, false}) {
		Stream stream({.max_bytes = fails ? 0 : 3 * page});
		stream.largest_mr = fails ? 2 * page : SIZE_MAX;
		for (size_t first = 0; first < 20; first++)
			assert_true(stream.cache.fresh(stream.buffer.addr(first), 2 * page) &&
				    stream.cache.has(stream.buffer.addr(first), 2 * page));
		assert_true(fails ? !stream.cache.stats().evictions
				  : stream.pins.peak_bytes <= 3 * page);
	}
}

TEST(a_held_entry_outlives_the_one_that_covers_it)
{
	Stream stream;
	const vext_mr *held = stream.cache.get(stream.buffer.addr(), page);
	stream.use(0, 4);
	assert_true(cache_ops().is_current(stream.cache, held));
	assert_true(moves_current_bytes(*stream.pins.device, held->lkey, held->addr, page));
	stream.cache.put(held);
}

TEST(a_refusal_is_remembered_and_then_forgotten)
{
	skip_unless(monitor() == VEXT_MONITOR_USERFAULTFD, "userfaultfd");
	Pins pins(open_counter());
	Cache cache(pins);
	Buffer buffer(64 * page);
	buffer.map(MAP_SHARED | MAP_ANONYMOUS);
	const auto use_all = [&](size_t gets) {
		for (size_t get = 0; get < gets; get++)
			cache.put(cache.get(buffer.addr(get * 7 % 64), page));
	};
	use_all(1000);
	size_t looks = 0;
	intercept_system_calls(
		{SYS_msync, SYS_ioctl}, [&](long) { return looks++, 0; }, [&] { use_all(640); });
	assert_in_range(looks, 1, 160);
	assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_MEMORY_KIND], 1640);

	buffer.remap();
	for (int gets = 0; !cache.has(buffer); gets++) {
		assert_true(gets <= 65);
		cache.put(cache.get(buffer));
	}
}
