// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Limits, as an unprivileged user meets them.
#include <sys/resource.h>

#include <cstring>
#include <tuple>
#include <vector>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/kernel_files.hpp"
#include "tests/support/process.hpp"
#include "util/abi.hpp"

using namespace test;

namespace {

constexpr size_t memlock = 8 * mebibyte;

void in_child_with_little_memlock(const std::function<void()> &body)
{
	cache_ops();
	in_child([&] {
		const rlimit limit{memlock, memlock};
		if (setrlimit(RLIMIT_MEMLOCK, &limit))
			cannot_run("RLIMIT_MEMLOCK is below 8 MiB");
		become_unprivileged();
		body();
	});
}

// Goes over 100 MiB with two PDs.
void use_a_large_working_set(Cache &first, Cache &second)
{
	const Buffer buffer(100 * mebibyte);
	for (size_t i = 0; i < 100; i++) {
		Cache &cache = i % 2 ? first : second;
		cache.put(cache.get(buffer.addr() + i * mebibyte, mebibyte));
		REQUIRE(cache.fresh(buffer.addr() + i * mebibyte, page));
	}
	REQUIRE(first.stats().bypasses + second.stats().bypasses == 0);
	REQUIRE(first.stats().hits + second.stats().hits == 100);
}

} // namespace

TEST(the_default_leaves_half_of_memlock_to_the_program)
{
	admit_everything();
	in_child_with_little_memlock([] {
		Pins one, two;
		const Buffer queue(3 * mebibyte);
		Cache first(one), second(two);
		REQUIRE(first.stats().max_bytes == memlock / 2);
		one.after_reg = two.after_reg = [&](const vext_mr_request &) {
			REQUIRE(one.bytes + two.bytes <= memlock / 2);
		};
		use_a_large_working_set(first, second);
		// It has been unmapped. An entry that the reaper is releasing no longer counts.
		REQUIRE(eventually([&] { return one.bytes + two.bytes == 0; }));

		const Buffer warm(memlock / 2);
		first.put(first.get(warm));
		ibv_mr *own = one.device->reg(queue.addr(), queue.length(), local);
		REQUIRE(own && one.device->dereg(own) == 0);
		if (ibv_pd *pd = one.device->pd()) {
			ibv_cq *cq = ibv_create_cq(pd->context, 1024, nullptr, nullptr, 0);
			REQUIRE(cq && ibv_destroy_cq(cq) == 0);
		}
	});
}

TEST(limits_above_memlock_still_let_every_get_succeed)
{
	admit_everything();
	in_child_with_little_memlock([] {
		Pins one, two;
		Cache first(one, {.max_bytes = UINT64_MAX}), second(two, {.max_bytes = UINT64_MAX});
		use_a_large_working_set(first, second);
		REQUIRE(first.stats().evictions + second.stats().evictions > 90);

		// Pinning zero pages takes a second pin, and there is room for only one.
		const Buffer zeroes(6 * mebibyte), too_large(2 * memlock);
		REQUIRE(madvise(zeroes.addr(), zeroes.length(), MADV_DONTNEED) == 0);
		REQUIRE(*static_cast<volatile char *>(zeroes.addr()) == 0);
		first.put(first.get(zeroes));
		REQUIRE(first.has(zeroes) && first.fresh(zeroes.addr(), page));

		REQUIRE(!cache_ops().get(first, too_large.addr(), too_large.length(), local, 0));
		REQUIRE(errno == ENOMEM && first.fresh(zeroes.addr(), page));
	});
}

TEST(with_no_descriptors_open_says_so_and_an_open_cache_carries_on)
{
	cache_ops();
	in_child([] {
		Pins pins;
		const vext_mr_cache_attr attr{sizeof(attr), 0, nullptr, 0, 0, &pins.registrar};
		monitor();
		const size_t fds = count_fds();
		const rlimit limit{128, 128};
		REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
		// UBSan needs descriptors to check a type for the first time.
		REQUIRE(Cache(pins).fresh(Buffer()));
		const auto fail = []() -> int {
			throw std::system_error(EMFILE, std::generic_category());
		};
		REQUIRE(vext::int_call(fail) == EMFILE);
		std::vector<int> taken;
		for (int fd = 0; (fd = dup(2)) >= 0;)
			taken.push_back(fd);

		vext_mr_cache *cache = nullptr;
		for (; !(cache = cache_ops().open(nullptr, &attr)); taken.pop_back()) {
			REQUIRE(errno == EMFILE && *ibv_ext_last_error());
			close(taken.back());
		}
		Buffer buffer;
		for (int i = 0; i < 2; i++) {
			const vext_mr *mr = cache_ops().get(cache, buffer.addr(), page, local, 0);
			REQUIRE(mr && cache_ops().is_current(cache, mr));
			REQUIRE(moves_current_bytes(*pins.device, mr->lkey, buffer.addr(), page));
			REQUIRE(cache_ops().put(cache, mr) == 0);
			buffer.remap();
		}
		REQUIRE(cache_ops().close(cache) == 0);
		for (const int fd : taken)
			close(fd);
		REQUIRE(count_fds() == fds);
	});
}

TEST(sizes_and_counts_are_read_as_people_type_them)
{
	Pins pins(open_counter());
	const uint64_t mega = mebibyte, giga = 1024 * mega;
	const std::pair<const char *, uint64_t> sizes[] = {
		{"512M", 512 * mega},	  {"2GiB", 2 * giga},	 {"1g", giga},
		{"  64 MB\t", 64 * mega}, {"1.5G", 1536 * mega}, {".5m", mega / 2},
		{"4096", 4096},		  {"010", 10},		 {"100b", 100},
		{"8kib\r\n", 8192},	  {"2Ti", 2048 * giga},	 {"0", 0},
		{"Unlimited", UINT64_MAX}};
	for (const auto &[text, value] : sizes) {
		const Setting setting("VEXT_MR_CACHE_MAX_BYTES", text);
		assert_int_equal(Cache(pins).stats().max_bytes, value);
	}
	const std::pair<const char *, uint64_t> counts[] = {{" 77 ", 77},     {"100k", 100000},
							    {"64Ki", 65536},  {"1.5M", 1500000},
							    {"inf", 1 << 22}, {" ", 1 << 18}};
	for (const auto &[text, value] : counts) {
		const Setting setting("VEXT_MR_CACHE_MAX_REGIONS", text);
		assert_int_equal(Cache(pins).stats().max_regions, value);
	}
}

TEST(a_value_that_cannot_be_read_fails_open_and_names_the_variable)
{
	Pins pins(open_counter());
	const vext_mr_cache_attr attr{sizeof(attr), 0, nullptr, 1, 1, &pins.registrar};
	for (const char *variable : {"VEXT_MR_CACHE_MAX_BYTES", "VEXT_MR_CACHE_MAX_REGIONS"})
		for (const char *text : {"lots", "-1", "M", ".", "1.000", "1,000", "1 000", "12x",
					 "1MM", "1km", "1mk", "0x10", "1e6", "5i", "50%", "%s%n",
					 "1.2.3G", "99999999999999999999", "99999999999T"}) {
			const Setting setting(variable, text);
			assert_fails_with(cache_ops().open(nullptr, &attr), EINVAL);
			assert_non_null(std::strstr(ibv_ext_last_error(), variable));
			assert_non_null(std::strstr(ibv_ext_last_error(), text));
		}
}

TEST(a_limit_of_zero_keeps_nothing)
{
	for (const char *variable : {"VEXT_MR_CACHE_MAX_BYTES", "VEXT_MR_CACHE_MAX_REGIONS"}) {
		const Setting setting(variable, "0");
		Pins pins;
		Cache cache(pins);
		assert_true(cache.fresh(Buffer()));
		assert_int_equal(pins.live(), 0);
		assert_int_equal(cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_LIMIT], 1);
	}
}

// A sanitizer ignores mlockall.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(after_mlockall_a_caches_address_space_does_not_count_as_locked)
{
	in_child_with_little_memlock([] {
		Pins pins(open_counter());
		pthread_attr_t small_stacks;
		REQUIRE(!pthread_attr_init(&small_stacks) &&
			!pthread_attr_setstacksize(&small_stacks, mebibyte));
		REQUIRE(!pthread_setattr_default_np(&small_stacks) && !mlockall(MCL_FUTURE));
		Cache cache(pins);
		const Buffer buffer;
		cache.put(cache.get(buffer));
		REQUIRE(cache.has(buffer));
	});
}

TEST(a_cache_takes_little_address_space_until_it_grows)
{
	const auto mapped = [] {
		return kernel::number_after("/proc/self/status", "VmSize:") * 1024;
	};
	Pins pins(open_counter());
	const Buffer buffer;
	// The first starts the monitor.
	const Cache first(pins);
	const size_t before = mapped();
	Cache cache(pins, {.max_regions = UINT64_MAX});
	cache.put(cache.get(buffer));
	// A registrar's callbacks get a thread with the program's usual stack.
	pthread_attr_t usual;
	size_t stack = 0;
	assert_true(!pthread_getattr_default_np(&usual) &&
		    !pthread_attr_getstacksize(&usual, &stack));
	assert_in_range(mapped() - before, 1, stack + mebibyte);
}
#endif

TEST(default_limits_are_shared_out_among_the_ranks_on_the_node)
{
	Pins pins(open_counter());
	const vext_mr_cache_stats alone = Cache(pins).stats();
	const uint64_t memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * page;
	const std::tuple<const char *, const char *, uint64_t> launchers[] = {
		{"OMPI_COMM_WORLD_LOCAL_SIZE", "64", 64},
		{"MPI_LOCALNRANKS", "8", 8},
		{"LOCAL_WORLD_SIZE", "4", 4},
		{"SLURM_STEP_TASKS_PER_NODE", "3,16(x200),2", 16},
		{"MPI_LOCALNRANKS", "-2", 1},
		{"MPI_LOCALNRANKS", "many", 1}};
	for (const auto &[variable, text, ranks] : launchers) {
		const Setting launcher(variable, text);
		const vext_mr_cache_stats shared = Cache(pins).stats();
		assert_int_equal(shared.max_regions, alone.max_regions / ranks);
		assert_in_range(shared.max_bytes, alone.max_bytes / ranks - 1, memory / 2 / ranks);

		const Setting chosen("VEXT_LOCAL_RANKS", "2"),
			bytes("VEXT_MR_CACHE_MAX_BYTES", "1G");
		assert_int_equal(Cache(pins).stats().max_regions, alone.max_regions / 2);
		assert_int_equal(Cache(pins).stats().max_bytes, 1024 * mebibyte);
	}
}

TEST(a_lifetime_needs_a_unit_and_the_ranks_a_number)
{
	Pins pins(open_counter());
	for (const char *text : {"0", "500ms", " 1.5 S", "5m", "5min", "2h", "unlimited"}) {
		const Setting setting("VEXT_MR_CACHE_MAX_IDLE", text);
		assert_int_equal(Cache(pins).close(), 0);
	}
	const vext_mr_cache_attr attr{.size = sizeof(attr), .registrar = &pins.registrar};
	const std::pair<const char *, const char *> refused[] = {
		{"VEXT_MR_CACHE_MAX_IDLE", "10"},  {"VEXT_MR_CACHE_MAX_IDLE", "s"},
		{"VEXT_MR_CACHE_MAX_IDLE", "-1s"}, {"VEXT_MR_CACHE_MAX_IDLE", "1 2s"},
		{"VEXT_LOCAL_RANKS", "0"},	   {"VEXT_LOCAL_RANKS", "unlimited"}};
	for (const auto &[variable, text] : refused) {
		const Setting setting(variable, text);
		assert_fails_with(cache_ops().open(nullptr, &attr), EINVAL);
		assert_non_null(std::strstr(ibv_ext_last_error(), variable));
	}
}
