// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The classes of vext_mr_cache.hpp, on real pins. Pins' destructor notices any that is left.
#include <sys/mman.h>

#include <csignal>
#include <cstring>
#include <thread>

#include <infiniband/verbs_ext_driver.h>
#include <infiniband/vext_mr_cache.hpp>

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using test::Buffer, test::local, test::page;
using vext::Batch, vext::Cache, vext::Handle, vext::Pool, vext::slice;

namespace {

template <typename... T>
constexpr bool move_only = (... &&
			    (!std::is_copy_constructible_v<T> && !std::is_copy_assignable_v<T> &&
			     std::is_nothrow_move_constructible_v<T> &&
			     std::is_nothrow_move_assignable_v<T>));
static_assert(move_only<Cache, Handle, Batch, Pool>);

thread_local size_t allocations = 0;

// The errno that body throws, or 0.
int error_of(const std::function<void()> &body, std::string *sentence = nullptr)
{
	try {
		body();
		return 0;
	} catch (const std::system_error &error) {
		REQUIRE(error.code().category() == std::generic_category());
		if (sentence)
			*sentence = error.what();
		return error.code().value();
	}
}

#define assert_throws(call, expected) assert_int_equal(error_of([&] { (void)(call); }), expected)

struct Fixture {
	vext_mr_cache_attr attr(const char *name = nullptr) const
	{
		test::monitor();
		vext_mr_cache_attr made{};
		made.name = name;
		made.registrar = &pins.registrar;
		return made;
	}

	bool moves(const vext_mr &mr, const vext_mr_slice &part) const
	{
		test::stamp(part.addr, part.length);
		return test::moves_current_bytes(*pins.device, mr.lkey, part.addr, part.length);
	}

	Pool add_pool() { return cache.add_pool(buffer.addr(), buffer.length(), local); }
	Batch get_all(unsigned flags = 0) const
	{
		return cache.get_many(slices.data(), slices.size(), flags);
	}

	test::Pins pins;
	Buffer buffer;
	std::array<vext_mr_slice, 3> slices{slice(buffer.addr(0), page, local),
					    slice(buffer.addr(1), page, local),
					    slice(buffer.addr(3), page, local)};
	Cache cache{nullptr, attr()};
};

// The one allocation of a stand-in device, whose memory is really the host's.
vext_mr_extent allocation{};

int identify(void *, void *addr, vext_mr_extent *extent)
{
	if (uintptr_t(addr) - uintptr_t(allocation.addr) >= allocation.length)
		return ENOENT;
	*extent = allocation;
	return 0;
}

constexpr vext_mr_source source{sizeof(source), "stand-in", nullptr, identify, nullptr};
constexpr vext_mr_source_ops source_ops{{sizeof(source_ops), 1}, VEXT_MR_SOURCE_MAGIC, &source};
constexpr ibv_ext_driver source_driver{
	sizeof(source_driver), 0, "test-source", &source_ops.header, nullptr, nullptr, nullptr};

} // namespace

IBV_EXT_DRIVER(source_driver)

// A sanitizer has its own.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && !defined(__clang_analyzer__)
[[gnu::noinline]] void *operator new(size_t size)
{
	allocations++;
	if (void *memory = malloc(size))
		return memory;
	throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void *memory) noexcept
{
	free(memory);
}

[[gnu::noinline]] void operator delete(void *memory, size_t) noexcept
{
	free(memory);
}
#endif

TEST(a_handle_hits_and_follows_a_remap)
{
	Fixture f;
	assert_false(f.cache.get(f.slices[0], VEXT_MR_LOOKUP).native());
	Handle handle = f.cache.get(f.buffer.addr(), page, local);
	assert_ptr_equal(f.cache.get(f.slices[0], VEXT_MR_LOOKUP).native(), handle.native());
	assert_true(handle.is_current());
	f.buffer.remap();
	assert_false(handle.is_current());
	assert_false(f.moves(*handle, f.slices[0]));
	handle = f.cache.get(f.slices[0]);
	assert_true(f.moves(*handle, f.slices[0]));
	handle.put();
	f.cache.flush();
	assert_int_equal(f.pins.live(), 0);
}

TEST(revoke_says_whether_the_keys_have_ended)
{
	Fixture f;
	Handle one = f.cache.get(f.slices[0]), two = f.cache.get(f.slices[0]);
	assert_false(one.revoke());
	assert_true(two.revoke());
	assert_int_equal(f.pins.live(), 0);
	assert_throws(two.revoke(), EINVAL);
	assert_throws(two->lkey, EINVAL);
	two.put();
}

TEST(invalidate_and_evict_reach_the_cache)
{
	Fixture f;
	const Handle held = f.cache.get(f.slices[0]);
	f.cache.invalidate(f.buffer.addr(), page);
	assert_false(held.is_current());
	f.cache.get(f.slices[2]).put();
	f.cache.evict(f.slices[2].addr, page);
	assert_int_equal(f.pins.live(), 1);
}

TEST(a_failure_has_its_errno_and_sentence)
{
	Fixture f;
	std::string sentence;
	assert_int_equal(error_of([] { const Cache none(nullptr); }, &sentence), EINVAL);
	assert_string_equal(sentence.c_str(), ibv_ext_last_error());

	Batch batch = f.get_all();
	f.slices[2].pd = 7;
	assert_int_equal(error_of([&] { f.cache.get_many(batch, f.slices.data(), 3); }, &sentence),
			 EINVAL);
	assert_non_null(strstr(sentence.c_str(), "slice 2 of 3"));
	assert_true(batch.empty());
	assert_throws(f.cache.get(f.slices[2]), EINVAL);
	assert_throws(f.cache.get(nullptr, 0), EINVAL);
	assert_throws(f.cache.get_many(nullptr, 1), EINVAL);
	assert_throws(f.cache.add_pool(nullptr, 0, local), EINVAL);
	f.cache.close();
	assert_int_equal(f.pins.live(), 0);
	assert_throws(f.cache.flush(), EINVAL);
}

TEST(a_failed_deregistration_is_thrown_by_put_but_not_by_a_destructor)
{
	Fixture f;
	bool refuse = true;
	f.pins.before_dereg = [&](ibv_mr *) { return refuse ? EIO : 0; };
	Handle handle = f.cache.get(f.slices[0], VEXT_MR_EXCLUSIVE);
	Batch batch = f.get_all(VEXT_MR_EXCLUSIVE);
	{
		const Batch dropped = f.get_all(VEXT_MR_EXCLUSIVE);
		f.cache.invalidate(f.buffer.addr(), f.buffer.length());
	}
	assert_throws(handle.put(), EIO);
	assert_throws(batch.put(), EIO);
	assert_true(!handle && batch.empty());
	refuse = false;
	f.cache = {};
	assert_int_equal(f.pins.live(), 0);
}

TEST(a_handle_taken_from_a_batch_outlives_it)
{
	Fixture f;
	assert_true(f.get_all(VEXT_MR_LOOKUP).empty());
	Batch batch = f.get_all();
	const Handle taken = batch.take(1);
	assert_throws(batch.take(1), EINVAL);
	assert_throws(batch[3], EINVAL);
	assert_true(f.moves(batch[2], f.slices[2]));
	batch.put();
	f.cache.flush();
	assert_int_equal(f.pins.live(), 1);
	assert_true(f.moves(*taken, f.slices[1]));
}

TEST(a_batch_on_a_pool_is_reused_without_allocating)
{
	Fixture f;
	const Pool pool = f.add_pool();
	Batch batch;
	const size_t at_first = allocations;
	batch.reserve(3);
	assert_int_equal(allocations, at_first + !test::sanitized);
	const size_t before = allocations;
	for (int i = 0; i < 10; i++) {
		f.cache.get_many(batch, f.slices.data(), 3);
		batch.take(0).put();
		Batch moved = std::move(batch);
		batch = std::move(moved);
	}
	assert_int_equal(allocations, before);
	assert_int_equal(f.cache.query().hits, 30);
}

TEST(each_pd_has_its_own_keys_to_a_pool)
{
	ibv_pd second{};
	Fixture f;
	Pool pool = f.add_pool();
	assert_true(pool.addr() == f.buffer.addr() && pool.length() == f.buffer.length());
	const uint32_t index = f.slices[1].pd = f.cache.add_pd(&second);
	Batch batch = f.get_all();
	assert_int_equal(batch[0].lkey, batch[2].lkey);
	assert_int_not_equal(batch[0].lkey, batch[1].lkey);
	assert_int_equal(f.cache.get(f.slices[1])->lkey, batch[1].lkey);
	assert_true(f.moves(batch[1], f.slices[1]));

	assert_throws(f.cache.remove_pd(index), EBUSY);
	assert_throws(pool.remove(), EBUSY);
	batch.reset();
	f.cache.remove_pd(index);
	assert_int_equal(f.pins.live(), 1);
	assert_throws(f.cache.close(), EBUSY);
	pool.remove();
	assert_true(!pool && f.pins.live() == 0);
	f.cache.close();
}

TEST(cache_pool_batch_and_handle_can_go_in_any_order)
{
	std::array order{0, 1, 2, 3};
	do {
		Fixture f;
		Pool pool = f.add_pool();
		Batch batch = f.get_all();
		Handle handle = f.cache.get(f.slices[0]);
		const std::array<std::function<void()>, 4> end{
			[&] { f.cache = {}; }, [&] { pool = {}; }, [&] { batch = {}; },
			[&] { handle = {}; }};
		for (const int which : order) {
			end.at(which)();
			assert_true(!handle || f.moves(*handle, f.slices[0]));
			assert_true(batch.empty() || f.moves(batch[1], f.slices[1]));
			assert_int_equal(f.pins.live(), pool || handle || !batch.empty());
		}
	} while (std::next_permutation(order.begin(), order.end()));
}

TEST(the_last_handle_closes_the_cache)
{
	Fixture f;
	Handle handle = f.cache.get(f.slices[0]);
	assert_throws(f.cache.close(), EBUSY);
	f.cache.get(f.slices[2]).put();
	f.cache = {};
	assert_int_equal(f.pins.live(), 2);
	handle.reset();
	assert_int_equal(f.pins.live(), 0);
}

TEST(a_pool_that_was_destroyed_while_held_serves_no_new_memory)
{
	Fixture f;
	Pool pool = f.add_pool();
	Handle straggler = f.cache.get(f.slices[0]);
	pool.reset();
	for (int i = 0; i < 2; i++) {
		f.buffer.remap();
		assert_true(f.moves(*f.cache.get(f.slices[0]), f.slices[0]));
		assert_true(f.moves(f.get_all()[2], f.slices[2]));
	}
	assert_int_equal(f.cache.query().pools, 1);
	straggler.reset();
	assert_int_equal(f.cache.query().pools, 0);
}

// As a handler that exits would, for a static one.
TEST(a_signal_handler_destroys_a_pool_while_another_goes)
{
	test::skip_unless(!test::sanitized, "a build with no sanitizer, to free in a handler");
	test::in_child([] {
		static Pool second;
		Fixture f;
		const Buffer other;
		Pool first = f.add_pool();
		second = f.cache.add_pool(other.addr(), other.length(), local);
		f.pins.before_dereg = [](ibv_mr *) { return raise(SIGUSR1); };
		signal(SIGUSR1, [](int) { second.reset(); });
		alarm(60);
		first.reset();
		REQUIRE(!second && f.pins.live() == 0);
	});
}

TEST(a_pool_leaves_a_named_cache_that_stays_open)
{
	Fixture f;
	const Cache other(nullptr, f.attr("shared"));
	f.cache = Cache(nullptr, f.attr("shared"));
	Pool pool = f.add_pool();
	Handle theirs = other.get(f.slices[0]);
	pool.reset();
	theirs.reset();
	f.cache.close();
	assert_int_equal(other.query().pools, 0);
}

TEST(other_threads_end_what_a_pool_gave_while_the_cache_goes)
{
	for (int round = 0; round < 50; round++) {
		Fixture f;
		Pool pool = f.add_pool();
		std::thread one([batch = f.get_all()]() mutable { batch.put(); });
		std::thread two([handle = f.cache.get(f.slices[0])]() mutable { handle.put(); });
		f.cache = {};
		pool.reset();
		one.join();
		two.join();
		assert_int_equal(f.pins.live(), 0);
	}
}

TEST(a_source_is_added_by_itself_or_by_its_extension)
{
	Fixture f;
	allocation = {sizeof(allocation), f.buffer.addr(), f.buffer.length(), 1};
	f.cache.add_source(source);
	assert_throws(f.cache.add_source("test-source"), EEXIST);
	Handle handle = f.cache.get(f.slices[0]);
	assert_true(handle.is_current());
	assert_int_not_equal(f.cache.query().device_bytes, 0);
	f.buffer.remap();
	allocation.id++;
	assert_true(f.moves(*f.cache.get(f.slices[0]), f.slices[0]));

	assert_throws(f.cache.remove_source("stand-in"), EBUSY);
	handle.put();
	f.cache.remove_source("stand-in");
	assert_int_equal(f.pins.live(), 0);
	assert_throws(f.cache.remove_source("stand-in"), ENOENT);

	assert_string_equal(f.cache.add_source("test-source"), "stand-in");
	assert_throws(f.cache.add_source(VEXT_MR_CACHE_OPS), EINVAL);
	assert_throws(f.cache.add_source("test-missing"), EOPNOTSUPP);
	assert_throws(f.cache.add_source(vext_mr_source{}), EINVAL);
}

// The file is no dma-buf, so the cache passes it on and keeps nothing.
TEST(get_dmabuf_reaches_the_registrar_and_its_handle_puts)
{
	struct Seen {
		vext_mr_dmabuf_request request;
		ibv_pd *pd;
		ibv_mr mr;
		int live;
	} seen{};
	const vext_mr_registrar registrar{
		sizeof(registrar),
		[](void *, ibv_pd *, const vext_mr_request *, void **) -> ibv_mr * { abort(); },
		[](void *arg, ibv_mr *, void *) {
			static_cast<Seen *>(arg)->live--;
			return 0;
		},
		&seen,
		[](void *arg, ibv_pd *pd, const vext_mr_dmabuf_request *request, void **) {
			auto &to = *static_cast<Seen *>(arg);
			to = {*request, pd, {}, to.live + 1};
			return &to.mr;
		}};
	vext_mr_cache_attr attr{};
	attr.registrar = &registrar;
	test::monitor();
	ibv_pd second{};
	Cache cache(nullptr, attr);
	const int fd = memfd_create("file", MFD_CLOEXEC);
	{
		const Handle handle = cache.get_dmabuf(cache.add_pd(&second), fd, page, 2 * page,
						       8 * page, local);
		assert_int_equal(uintptr_t(handle->addr), 8 * page);
		assert_true(seen.live == 1 && seen.pd == &second && seen.request.fd == fd);
		assert_true(seen.request.offset == page && seen.request.length == 2 * page);
		assert_true(seen.request.iova == 8 * page && seen.request.access == local);
		assert_throws(cache.close(), EBUSY);
	}
	assert_false(cache.get_dmabuf(0, fd, 0, page, 0, 0, VEXT_MR_LOOKUP).native());
	assert_throws(cache.get_dmabuf(0, fd, 0, 0, 0), EINVAL);
	close(fd);
	assert_throws(cache.get_dmabuf(0, -1, 0, page, 0), EBADF);
	cache.close();
	assert_int_equal(seen.live, 0);
}

TEST(a_child_can_destroy_what_it_inherits)
{
	Fixture f;
	Pool pool = f.add_pool();
	Batch batch = f.get_all();
	test::in_child([&] {
		REQUIRE(error_of([&] { (void)f.get_all(); }) == ESTALE);
		pool.reset();
		batch.put();
		f.cache.close();
	});
	assert_true(f.moves(batch[0], f.slices[0]));
}

TEST(an_older_library_serves_what_it_can)
{
	vext_mr_cache_ops older = test::cache_ops();
	older.header.size = offsetof(vext_mr_cache_ops, evict);
	ibv_pd second{};
	Fixture f;
	f.cache = Cache(older, nullptr, f.attr());
	assert_true(f.moves(*f.cache.get(f.slices[0]), f.slices[0]));
	assert_throws(f.cache.get(nullptr, 0), EINVAL);
	assert_throws(f.cache.get(slice(f.buffer.addr(), page, local, 1)), EOPNOTSUPP);
	assert_throws(f.get_all(), EOPNOTSUPP);
	assert_throws(f.add_pool(), EOPNOTSUPP);
	assert_throws(f.cache.add_pd(&second), EOPNOTSUPP);
	assert_throws(f.cache.remove_pd(1), EOPNOTSUPP);
	assert_throws(f.cache.add_source(source), EOPNOTSUPP);
	assert_throws(f.cache.remove_source("stand-in"), EOPNOTSUPP);
	assert_throws(f.cache.get_dmabuf(0, -1, 0, 0, 0), EOPNOTSUPP);
	assert_throws(f.cache.evict(f.buffer.addr(), page), EOPNOTSUPP);
}
