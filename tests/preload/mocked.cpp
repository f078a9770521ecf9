// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The adapter between a program and mock verbs.
#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "mock_verbs.hpp"
#include "tests/faults/allocator.hpp"
#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/interrupts.hpp"
#include "tests/support/process.hpp"

using namespace test;
using mock::truth;

namespace {

mock::State &verbs = mock::mock_state();
ibv_context context{};

struct Pd {
	Pd() { monitor(); }
	~Pd() { REQUIRE(!pd || !ibv_dealloc_pd(pd)); }

	ibv_mr *reg(void *addr, size_t length, unsigned access = local) const
	{
		ibv_mr *mr = ibv_reg_mr(pd, addr, length, access);
		REQUIRE(mr && mr->addr == addr && mr->length == length && mr->pd == pd);
		REQUIRE(truth(mr).access == access && truth(mr).start <= addr);
		REQUIRE(static_cast<char *>(addr) + length <= truth(mr).start + truth(mr).length);
		return mr;
	}

	// Registers and deregisters. Returns the key, which no other real registration has had.
	uint32_t cycle(void *addr, size_t length = page, unsigned access = local) const
	{
		ibv_mr *mr = reg(addr, length, access);
		const uint32_t key = mr->lkey;
		REQUIRE(!ibv_dereg_mr(mr));
		return key;
	}

	// An MR that covers more than it says.
	ibv_mr *wide(const Buffer &buffer) const
	{
		cycle(buffer.addr(), buffer.length());
		ibv_mr *mr = reg(buffer.addr() + 10, 100);
		REQUIRE(truth(mr).length == buffer.length());
		return mr;
	}

	ibv_pd *pd = ibv_alloc_pd(&context);
};

} // namespace

TEST(nothing_starts_until_a_registration_can_be_kept)
{
	const Buffer buffer;
	const size_t fds = count_fds();
	{
		const Pd pd;
		// Pd has tried the monitor, whose thread may still be on its way out.
		assert_true(eventually([] { return !count_library_threads(); }));
		pd.cycle(buffer.addr(), page, remote_read);
		assert_int_equal(count_library_threads(), 0);
		assert_int_equal(count_fds(), fds);
		pd.cycle(buffer.addr());
		assert_true(count_fds() > fds);
	}
	assert_true(eventually([] { return !count_library_threads(); }));
	assert_int_equal(count_fds(), fds);
	assert_int_equal(verbs.live, 0);
}

TEST(a_first_registration_is_exact_and_is_kept)
{
	const Buffer buffer;
	const Pd pd;
	ibv_mr *mr = pd.reg(buffer.addr() + 7, 50);
	assert_ptr_equal(truth(mr).start, buffer.addr() + 7);
	assert_int_equal(truth(mr).length, 50);
	const uint32_t key = mr->lkey;
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(pd.cycle(buffer.addr() + 7, 50), key);
}

TEST(every_entry_point_is_cached)
{
	const Buffer buffer;
	const Pd pd;
	const uint32_t key = pd.cycle(buffer.addr());
	const auto iova = reinterpret_cast<uintptr_t>(buffer.addr());
	const auto check = [&](ibv_mr *mr) { REQUIRE(mr->lkey == key && !ibv_dereg_mr(mr)); };
	check((ibv_reg_mr)(pd.pd, buffer.addr(), page, local));
	check((ibv_reg_mr_iova)(pd.pd, buffer.addr(), page, iova, local));
	check(ibv_reg_mr_iova2(pd.pd, buffer.addr(), page, iova, local));

	ibv_mr *moved = ibv_reg_mr_iova2(pd.pd, buffer.addr(), page, 0, local);
	assert_int_not_equal(moved->lkey, key);
	assert_int_equal(ibv_dereg_mr(moved), 0);
	assert_int_equal(verbs.live, 1);
}

TEST(other_rights_pass_through)
{
	const Buffer buffer;
	const Pd pd;
	for (const unsigned access :
	     {IBV_ACCESS_REMOTE_READ, IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_ATOMIC,
	      IBV_ACCESS_MW_BIND, IBV_ACCESS_ZERO_BASED, IBV_ACCESS_ON_DEMAND,
	      IBV_ACCESS_HUGETLB}) {
		pd.cycle(buffer.addr(), page, local | access);
		assert_int_equal(verbs.live, 0);
	}
}

TEST(varying_slices_and_rights_settle_on_a_few_mrs)
{
	const Buffer buffer;
	const Pd pd;
	std::set<uint32_t> keys;
	for (size_t i = 1; i < 2000; i++)
		keys.insert(pd.cycle(buffer.addr() + i, i, i % 2 ? local : 0));
	assert_in_range(keys.size(), 2, 4);
}

TEST(live_mrs_of_one_buffer_are_distinct_and_all_are_kept)
{
	const Buffer buffer;
	const Pd pd;
	std::set<uint32_t> keys;
	for (int round = 0; round < 10; round++) {
		std::set<ibv_mr *> window;
		for (int i = 0; i < 16; i++)
			window.insert(pd.reg(buffer.addr(), 64));
		assert_int_equal(window.size(), 16);
		for (ibv_mr *mr : window) {
			keys.insert(mr->lkey);
			assert_int_equal(ibv_dereg_mr(mr), 0);
		}
	}
	assert_int_equal(keys.size(), 16);
}

TEST(the_mrs_of_one_buffer_count_against_the_limits_and_die_with_their_pages)
{
	const Setting limit("VEXT_MR_CACHE_MAX_REGIONS", "12");
	Buffer buffer;
	const Pd pd;
	std::vector<ibv_mr *> window(20);
	for (ibv_mr *&mr : window)
		mr = pd.reg(buffer.addr(), page);
	for (ibv_mr *mr : window)
		assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(verbs.live, 12);
	buffer.remap();
	assert_true(eventually([] { return !verbs.live; }));
}

TEST(rereg_leaves_the_other_mr_and_the_cache_unharmed)
{
	const Buffer buffer, elsewhere;
	const Pd pd;
	for (const bool first : {true, false}) {
		ibv_mr *changed = pd.reg(buffer.addr(), page), *other = pd.reg(buffer.addr(), page);
		if (!first)
			std::swap(changed, other);
		assert_int_equal(ibv_rereg_mr(changed, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr,
					      elsewhere.addr(), page, 0),
				 0);
		assert_ptr_equal(truth(changed).start, elsewhere.addr());
		assert_ptr_equal(truth(other).start, buffer.addr());
		const long live = verbs.live;
		assert_int_equal(ibv_dereg_mr(changed), 0);
		assert_int_equal(verbs.live, live - 1);
		pd.cycle(buffer.addr());
		assert_int_equal(ibv_dereg_mr(other), 0);
	}
}

TEST(rereg_gives_a_peer_only_the_programs_bytes)
{
	const Buffer buffer;
	const Pd pd, other;
	ibv_mr *mr = pd.wide(buffer);
	// Neither a failure nor a harmless change may make us forget.
	assert_int_equal(ibv_rereg_mr(mr, 1 << 20, nullptr, nullptr, 0, 0), IBV_REREG_MR_ERR_INPUT);
	assert_int_equal(errno, EINVAL);
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other.pd, nullptr, 0, 0), 0);
	assert_int_equal(
		ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, remote_write), 0);
	assert_ptr_equal(truth(mr).start, buffer.addr() + 10);
	assert_int_equal(truth(mr).length, 100);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(verbs.live, 0);
}

TEST(a_childs_rereg_gives_a_peer_only_the_programs_bytes)
{
	const Buffer buffer;
	const Pd pd;
	ibv_mr *mr = pd.wide(buffer);
	in_child([&] {
		REQUIRE(!ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
				      remote_write));
		REQUIRE(truth(mr).start == buffer.addr() + 10 && truth(mr).length == 100);
	});
	assert_int_equal(ibv_dereg_mr(mr), 0);
}

TEST(no_mr_is_kept_across_an_mprotect_that_takes_rights_away)
{
	const Buffer buffer;
	const Pd pd;
	const uint32_t key = pd.cycle(buffer.addr()), other = pd.cycle(buffer.addr(2));
	assert_int_equal(mprotect(buffer.addr(), page, PROT_READ | PROT_WRITE), 0);
	assert_int_equal(pd.cycle(buffer.addr()), key);
	assert_int_equal(mprotect(buffer.addr(), page, PROT_READ), 0);
	assert_int_not_equal(pd.cycle(buffer.addr()), key);
	assert_int_equal(pd.cycle(buffer.addr(2)), other);
}

TEST(no_mr_is_kept_across_a_guard_region)
{
	skip_unless(linux_is_at_least(6, 13), "Linux 6.13");
	Buffer buffer;
	const Pd pd;
	const uint32_t key = pd.cycle(buffer.addr());
	assert_int_equal(pd.cycle(buffer.addr()), key);
	buffer.guard_and_unguard();
	assert_int_not_equal(pd.cycle(buffer.addr()), key);
}

// That call changes nothing, and succeeds only in a process with one thread.
TEST(unshare_finds_no_thread_of_ours_and_caching_goes_on)
{
	skip_unless(!sanitized, "a build with no sanitizer"); // one has a thread of its own
	const Buffer buffer;
	const Pd pd;
	for (int round = 0; round < 20; round++) {
		assert_int_equal(pd.cycle(buffer.addr()), pd.cycle(buffer.addr()));
		ibv_mr *lent = pd.reg(buffer.addr(1), page);
		assert_int_equal(unshare(CLONE_THREAD), 0);
		assert_int_equal(ibv_dereg_mr(lent), 0);
	}
}

TEST(a_signal_handler_may_exit_or_fork_inside_a_verb)
{
	skip_unless(!sanitized, "a build with no sanitizer");
	const auto set_up = []() -> std::function<void()> {
		static const auto &buffer = *new Buffer;
		static const auto &pd = *new Pd;
		static ibv_mr *held = pd.reg(buffer.addr(1), page);
		REQUIRE(!std::atexit([] {
			REQUIRE(!ibv_dereg_mr(held));
			ibv_dealloc_pd(pd.pd);
			ibv_close_device(&context);
		}));
		return [] {
			for (int i = 0; i < 100; i++)
				pd.cycle(buffer.addr());
		};
	};
	for (long round = 0; round < 100; round++)
		interrupt_until_it_ends([](int) { std::exit(0); }, 200 + 13 * round, set_up);
	interrupt_until_it_ends(fork_and_at_last_exit, 500, set_up);
}

TEST(an_unimported_mr_is_not_lent_again)
{
	const Buffer buffer;
	const Pd pd;
	ibv_mr *mr = pd.reg(buffer.addr(), page);
	const uint32_t key = mr->lkey;
	ibv_unimport_mr(mr);
	assert_int_not_equal(pd.cycle(buffer.addr()), key);
}

TEST(a_busy_pd_stays_usable)
{
	const Buffer buffer;
	const Pd pd;
	ibv_mr *mr = pd.wide(buffer);
	assert_int_equal(ibv_dealloc_pd(pd.pd), EBUSY);
	assert_int_equal(errno, EBUSY);
	assert_int_equal(mr->length, 100);
	assert_int_equal(pd.cycle(buffer.addr()), pd.cycle(buffer.addr()));
	assert_int_equal(ibv_dereg_mr(mr), 0);
}

TEST(an_imported_pd_passes_through_and_can_end_the_original)
{
	const Buffer buffer;
	Pd pd;
	pd.cycle(buffer.addr());
	ibv_pd *imported = mock::mock_alias(pd.pd);
	assert_int_equal(ibv_dereg_mr(ibv_reg_mr(imported, buffer.addr(), page, local)), 0);
	assert_int_equal(verbs.live, 1);
	assert_int_equal(ibv_dealloc_pd(imported), 0);
	ibv_unimport_pd(std::exchange(pd.pd, nullptr));
}

TEST(closing_the_device_leaves_only_the_programs_mrs)
{
	const Buffer held, idle;
	const Pd pd;
	ibv_mr *mr = pd.reg(held.addr(), page);
	pd.cycle(idle.addr());
	assert_int_equal(ibv_close_device(&context), 0);
	assert_int_equal(verbs.live, 1);
	assert_true(eventually([] { return !count_library_threads(); }));
	assert_int_equal(ibv_dereg_mr(mr), 0);
}

TEST(idle_mrs_make_way_for_one_that_passes_through)
{
	const Buffer buffer;
	const Pd pd, other;
	pd.cycle(buffer.addr());
	const long before = verbs.max_live.exchange(1);
	errno = EDOM;
	ibv_mr *mr = other.reg(buffer.addr(), page, remote_write);
	assert_int_equal(errno, EDOM);
	assert_fails_with(ibv_reg_mr(pd.pd, buffer.addr(), page, local), ENOMEM);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	verbs.max_live = before;
}

TEST(idle_mrs_make_way_for_the_newer_registration_calls)
{
	const Buffer buffer;
	const Pd pd;
	mock::InitAttr attr{buffer.addr(), page};
	const std::function<ibv_mr *()> calls[] = {
		[&] { return ibv_reg_dmabuf_mr(pd.pd, 0, page, 0, -1, 0); },
		[&] { return mock::ibv_reg_mr_ex(pd.pd, &attr); },
		[&] { return mock::ibv_reg_buf_mr(pd.pd, nullptr, buffer.addr(), page, 0); }};
	const long before = verbs.max_live.exchange(1);
	for (const auto &call : calls) {
		pd.cycle(buffer.addr());
		ibv_mr *mr = call();
		assert_non_null(mr);
		assert_fails_with(call(), ENOMEM);
		assert_int_equal(ibv_dereg_mr(mr), 0);
		assert_int_equal(verbs.live, 0);
	}
	verbs.max_live = before;
}

TEST(idle_mrs_make_way_for_a_queue)
{
	const Buffer buffer;
	const Pd pd;
	pd.cycle(buffer.addr());
	const long before = verbs.max_live.exchange(1);
	assert_non_null(ibv_create_cq(&context, 1, nullptr, nullptr, 0));
	verbs.max_live = 0;
	assert_fails_with(ibv_create_cq(&context, 1, nullptr, nullptr, 0), ENOMEM);
	verbs.max_live = before;
}

TEST(errno_is_that_of_libibverbs)
{
	const Buffer buffer;
	const Pd pd;
	errno = EDOM;
	pd.cycle(buffer.addr());
	pd.cycle(buffer.addr());
	assert_int_equal(errno, EDOM);
	assert_fails_with(ibv_reg_mr(pd.pd, buffer.addr(), 0, local), EINVAL);
}

TEST(a_cache_that_cannot_be_opened_means_passing_through)
{
	const Buffer buffer;
	const Pd pd;
	const Setting bad("VEXT_MR_CACHE_MAX_BYTES", "plenty");
	assert_int_not_equal(pd.cycle(buffer.addr()), pd.cycle(buffer.addr()));
	assert_int_equal(verbs.live, 0);
}

TEST(many_pds_do_not_mean_many_threads)
{
	const Buffer buffer;
	const std::vector<Pd> pds(40);
	for (const Pd &pd : pds)
		pd.cycle(buffer.addr());
	assert_int_equal(verbs.live, 32);
}

TEST(the_programs_own_registrar_gets_real_mrs)
{
	const Buffer buffer;
	const Pd pd;
	const vext_mr_registrar registrar{
		sizeof(registrar),
		[](void *, ibv_pd *in, const vext_mr_request *asked, void **) {
			return (ibv_reg_mr)(in, asked->addr, asked->length,
					    static_cast<int>(asked->access));
		},
		[](void *, ibv_mr *mr, void *) { return ibv_dereg_mr(mr); }};
	const vext_mr_cache_attr attr{.size = sizeof(attr), .registrar = &registrar};
	vext_mr_cache *cache = cache_ops().open(pd.pd, &attr);
	const vext_mr *handle = cache_ops().get(cache, buffer.addr(), page, local, 0);
	assert_non_null(handle);
	assert_int_equal(cache_ops().revoke(cache, handle), 0);
	assert_int_equal(verbs.live, 0);
	assert_int_equal(cache_ops().close(cache), 0);
}

TEST(threads_never_share_an_mr_even_while_the_pd_is_refused_its_end)
{
	const Buffer buffer;
	const Pd pd;
	ibv_mr *busy = pd.reg(buffer.addr(), page, remote_read);
	std::vector<std::jthread> threads;
	for (size_t id = 1; id <= 4; id++)
		threads.emplace_back([&, id] {
			for (size_t i = 0, count = operations(20000); i < count; i++) {
				ibv_mr *mr = pd.reg(buffer.addr(i % 2) + id, id);
				if (id == 1 && i % 500 == 0)
					REQUIRE(ibv_dealloc_pd(pd.pd) == EBUSY);
				if (id == 2 && i % 100 == 0)
					REQUIRE(!ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS,
							      nullptr, nullptr, 0, remote_read) &&
						truth(mr).length == id);
				REQUIRE(mr->length == id && !ibv_dereg_mr(mr));
			}
		});
	threads.clear();
	assert_int_equal(ibv_dereg_mr(busy), 0);
}

TEST(a_shortage_frees_the_idle_mrs_of_an_entry_that_has_one_lent)
{
	const Buffer buffer, other;
	const Pd pd;
	pd.cycle(buffer.addr(), buffer.length());
	ibv_mr *spare = pd.reg(buffer.addr(), page, 0);
	const long room = verbs.max_live.exchange(verbs.live);
	pd.cycle(other.addr(), page, remote_read);
	verbs.max_live = room;
	assert_int_equal(ibv_dereg_mr(spare), 0);
	assert_int_equal(verbs.live, 0);
}

TEST(an_mr_that_has_taken_a_lent_ones_address_is_really_deregistered)
{
	const Buffer buffer;
	const Pd pd;
	ibv_mr *mr = pd.reg(buffer.addr(), page);
	mr->lkey++;
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(verbs.live, 0);
}

// On whichever thread makes it, each allocation and free in turn deregisters the allocator's MRs.
TEST(an_allocator_may_deregister_in_any_of_our_calls_to_it)
{
	static std::atomic<int> countdown;
	static std::array<ibv_mr *, 3> its_mrs;
	static constexpr auto deregister_its_mrs = [] {
		for (ibv_mr *mr : its_mrs)
			REQUIRE(!ibv_dereg_mr(mr));
	};
	const auto hook = [](bool) {
		if (countdown-- == 0)
			deregister_its_mrs();
		return true;
	};
	const Buffer arena, second_arena;
	int turn = 0;
	for (bool deregistered = true; deregistered; turn++) {
		Buffer buffer;
		const Pd pd;
		ibv_mr *lent = pd.wide(buffer);
		its_mrs = {pd.reg(arena.addr(), page), pd.wide(second_arena),
			   pd.reg(arena.addr(), page, remote_read)};
		countdown = turn;
		allocator_hook = hook;
		std::thread([&] { Pd().cycle(buffer.addr()); }).join();
		std::thread([&] { pd.cycle(buffer.addr(), page, 0); }).join();
		REQUIRE(ibv_dealloc_pd(pd.pd) == EBUSY);
		REQUIRE(!ibv_dereg_mr(lent));
		pd.cycle(buffer.addr());
		buffer.remap();
		pd.cycle(buffer.addr());
		REQUIRE(!ibv_close_device(&context));
		allocator_hook = nullptr;
		deregistered = countdown < 0;
		if (!deregistered) {
			deregister_its_mrs();
			assert_true(turn > 20);
		}
		assert_int_equal(verbs.live, 0);
	}
}

TEST(a_child_inherits_no_mr_that_the_program_had_deregistered)
{
	const Buffer idle, held;
	const Pd pd;
	ibv_mr *mr = pd.reg(held.addr(), page);
	pd.cycle(idle.addr());
	in_child([] { REQUIRE(verbs.live == 1); });
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(pd.cycle(idle.addr()), pd.cycle(idle.addr()));
}

TEST(idle_mrs_go_before_their_pages_are_migrated)
{
	const Buffer buffer, other;
	const Pd pd;
	const auto bind = [&](long flags) {
		syscall(SYS_mbind, buffer.addr(), page, long{MPOL_DEFAULT}, nullptr, 0L, flags);
	};
	void *address = buffer.addr();
	int node = 0, status = 0;
	pd.cycle(buffer.addr());
	pd.cycle(other.addr());
	bind(0);
	syscall(SYS_move_pages, 0L, 1L, &address, nullptr, &status, 0L);
	assert_int_equal(verbs.live, 2);
	bind(MPOL_MF_MOVE);
	assert_int_equal(verbs.live, 1);
	syscall(SYS_move_pages, 0L, 1L, &address, &node, &status, 0L);
	assert_int_equal(verbs.live, 0);

	assert_int_equal(syscall(SYS_close, -1), -1);
	assert_int_equal(errno, EBADF);
}

TEST(a_migration_frees_nothing_on_the_thread_that_asks)
{
	static const auto program = std::this_thread::get_id();
	const Buffer buffer;
	const Pd pd;
	pd.cycle(buffer.addr());
	allocator_hook = [](bool) {
		REQUIRE(std::this_thread::get_id() != program);
		return true;
	};
	syscall(SYS_mbind, buffer.addr(), page, long{MPOL_DEFAULT}, nullptr, 0L,
		long{MPOL_MF_MOVE});
	allocator_hook = nullptr;
	assert_int_equal(verbs.live, 0);
}

TEST(no_call_waits_for_a_reaper_that_the_allocator_holds_up)
{
	static std::atomic<bool> locked, held_up;
	static const auto program = std::this_thread::get_id();
	const Setting limit("VEXT_MR_CACHE_MAX_REGIONS", "2");
	const Buffer buffer;
	Buffer dead;
	Pd pd;
	pd.cycle(dead.addr());
	locked = true;
	allocator_hook = [](bool) {
		while (locked && std::this_thread::get_id() != program) {
			held_up = true;
			std::this_thread::sleep_for(std::chrono::milliseconds(1));
		}
		return true;
	};
	dead.unmap();
	assert_true(eventually([] { return held_up.load(); }));

	for (size_t i = 0; i < 4; i++)
		pd.cycle(buffer.addr(i));
	const long room = verbs.max_live.exchange(1);
	pd.cycle(buffer.addr(), page, remote_read);
	verbs.max_live = room;
	assert_int_equal(ibv_dealloc_pd(std::exchange(pd.pd, nullptr)), 0);
	assert_int_equal(verbs.live, 0);

	// Its cache is closed when a later PD comes or goes.
	locked = false;
	assert_true(eventually([] { return Pd(), !count_library_threads(); }));
	allocator_hook = nullptr;
}

TEST(an_allocator_may_register_on_any_thread_that_calls_it)
{
	static const Buffer arena;
	static const Pd *its_pd;
	static std::recursive_mutex allocator_lock;
	static thread_local bool busy = false;
	const Setting limit("VEXT_MR_CACHE_MAX_REGIONS", "3");
	const Pd pd;
	its_pd = &pd;
	allocator_hook = [](bool) {
		const std::lock_guard guard(allocator_lock);
		if (!std::exchange(busy, true)) {
			its_pd->cycle(arena.addr());
			busy = false;
		}
		return true;
	};
	const auto work = [] {
		Buffer buffer;
		for (size_t i = 0, count = operations(200); i < count; i++) {
			const Pd own;
			for (size_t part = 0; part < 4; part++)
				(part % 2 ? own : *its_pd).cycle(buffer.addr(part));
			buffer.remap();
		}
	};
	std::thread other(work);
	work();
	other.join();
	allocator_hook = nullptr;
	// A reaper may have loaded the hook just before.
	assert_int_equal(ibv_close_device(&context), 0);
	its_pd = nullptr;
}
