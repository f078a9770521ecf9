// get, put and their batches. A hit takes no lock and allocates nothing. Whatever it cannot serve
// goes to the cache, which takes the lock.
#include "look_up.hpp"

#include "cache.hpp"
#include "failures.hpp"
#include "validity.hpp"

namespace vext::cache {
namespace {

[[gnu::always_inline]] inline Handle *try_hold(Handle *guess, const Request &request)
{
	return guess && holds::try_take(*guess, [&] { return request.accepts(*guess); }) ? guess
											 : nullptr;
}

// Pools come first, as ordinary regions may overlap them.
[[gnu::always_inline]] inline bool asks_pools(Cache &cache, const Request &request)
{
	return !cache.parts().store.index(KeySpace::pools).is_empty() && request.may_be_wider();
}

[[gnu::always_inline]] inline bool needs_lock(const Cache &cache, const Request &request)
{
	return !request.cacheable() || request.exclusive() || cache.ends_at_put(request);
}

// Holds the region that the index names at once, if that serves the request.
[[gnu::always_inline]] inline Handle *guess_and_hold(Cache &cache, const Request &request)
{
	const Store &store = cache.parts().store;
	if (asks_pools(cache, request)) [[unlikely]] {
		// A slice nearly always starts inside its pool, so there is no first guess.
		const Index &pools = store.index(KeySpace::pools);
		Handle *only = pools.only();
		return try_hold(only ? only : pools.second_guess(request.for_pool()),
				request.for_pool());
	}
	if (needs_lock(cache, request))
		return nullptr;
	const Index &index = store.index(KeySpace::addresses);
	if (Handle *held = try_hold(index.first_guess(request), request)) [[likely]]
		return held;
	return try_hold(index.second_guess(request), request);
}

// For when the guesses were wrong: regions overlap or share a hint, or it is a miss.
[[gnu::noinline, gnu::flatten]] Handle *search_and_hold(Cache &cache, Request request)
{
	const Store &store = cache.parts().store;
	Handle *held = nullptr;
	if (asks_pools(cache, request)) {
		// If only the lock can give a pool's hold, an ordinary region must not stand in, or
		// this CPU would never get to use the pool.
		bool has_one = false;
		const Request slice = request.for_pool();
		const bool complete = store.index(KeySpace::pools).search(slice, [&](Handle &each) {
			held = try_hold(&each, slice);
			return has_one = held || slice.accepts(each);
		});
		if (has_one || !complete)
			return held;
	}
	if (!needs_lock(cache, request))
		store.index(KeySpace::addresses).search(request, [&](Handle &each) {
			return held = try_hold(&each, request);
		});
	return held;
}

[[gnu::noinline]] const vext_mr *follow_cpu(const vext_mr *mr)
{
	choose_shard();
	return mr;
}

[[gnu::always_inline]] inline const vext_mr *count_hit(Cache &cache, const Handle &handle)
{
	if (cache.parts().statistics.count_hit() % hits_per_look_at_cpu == 0) [[unlikely]]
		return follow_cpu(&handle.mr);
	return &handle.mr;
}

[[gnu::noinline]] const vext_mr *get_locked(Cache &cache, Request request, const Handle *refused,
					    Validity answer, Probes &probes)
{
	const NoCancel no_cancel;
	const bool is_range = bool(Range::checked(request.range().addr(), request.length));
	const vext_mr *mr = pointer_call([&]() -> Result<const vext_mr *> {
		if (refused)
			cache.put_unseen(*refused);
		if (!is_range)
			return Error{EINVAL};
		if (interrupted_a_lock())
			return Error{EDEADLK};
		return cache.get(request, answer, probes);
	});
	// A look-up's miss is an everyday answer, and not worth a line in the log.
	if (!mr && (!is_range || request.flags & VEXT_MR_LOOKUP))
		noted("cannot get a registration", errno,
		      {{ENOENT,
			"a get that only looks up has found nothing cached that is sure to be current"},
		       {EINVAL,
			"cannot get a registration of a range that is NULL, empty or wraps, or of an unknown PD"}});
	else if (!mr)
		explain_registration("cannot get a registration", errno, request,
				     cache.parts().registrar.pinned_bytes());
	return mr;
}

// The one look-up: find, hold, validate. held is what guess_and_hold() gave.
[[gnu::always_inline]] inline const vext_mr *look_up(Cache &cache, const Request &request,
						     Handle *held, Probes &probes)
{
	if (!held)
		held = search_and_hold(cache, request);
	const Validity answer =
		held ? validate(cache.parts(), *held, request.range(), request.access, probes)
		     : Validity::changed;
	if (answer == Validity::current) [[likely]]
		return count_hit(cache, *held);
	return get_locked(cache, request, held, answer, probes);
}

Request request_of(void *addr, size_t length, unsigned access, unsigned flags, uint32_t pd = 0)
{
	return {reinterpret_cast<uintptr_t>(addr), length, access, flags, pd};
}

[[gnu::noinline]] const vext_mr *finish_get(Cache &cache, void *addr, size_t length,
					    unsigned access, unsigned flags, Handle *held)
{
	Probes probes;
	return look_up(cache, request_of(addr, length, access, flags), held, probes);
}

// The commonest hit calls nothing. All else is a tail call, for which it need save no registers.
[[gnu::always_inline]] inline const vext_mr *start_get(Cache &cache, void *addr, size_t length,
						       unsigned access, unsigned flags)
{
	Handle *held = guess_and_hold(cache, request_of(addr, length, access, flags));
	if (held && is_plainly_current(cache.parts().reports, *held)) [[likely]]
		return count_hit(cache, *held);
	return finish_get(cache, addr, length, access, flags, held);
}

[[gnu::noinline, gnu::flatten]] const vext_mr *get_other(Cache *cache, void *addr, size_t length,
							 unsigned access, unsigned flags)
{
	if (!cache || !cache->is_ours || flags & ~known_get_flags) [[unlikely]] {
		errno = noted(
			cache && cache->is_ours
				? "a get has an unknown flag; its last argument takes VEXT_MR_*, and the one before IBV_ACCESS_*"
				: "cannot get a registration from a NULL or inherited cache",
			cache && !cache->is_ours ? ESTALE : EINVAL);
		return nullptr;
	}
	// As in get(), a plain request for a remote key has a copy of its own.
	if (access & remote_rights && !flags) [[likely]]
		return start_get(*cache, addr, length, access, 0);
	return start_get(*cache, addr, length, access, flags);
}

[[gnu::noinline]] int undo(Cache &cache, const vext_mr **mrs, size_t count, size_t failed,
			   int error)
{
	const NoCancel no_cancel;
	for (size_t i = 0; i < failed; i++)
		cache.put_unseen(*reinterpret_cast<const Handle *>(mrs[i]));
	std::fill_n(mrs, count, nullptr);
	// The get has left its sentence. A look-up's miss is not worth a line in the log.
	if (error != ENOENT)
		ibv_ext_set_error("cannot get slice %zu of %zu: %s", failed, count,
				  ibv_ext_last_error());
	return error;
}

// The get may have been made on another CPU, as when a completion thread puts.
[[gnu::noinline]] int put_elsewhere(Cache *cache, const vext_mr *mr)
{
	if (!cache || !cache->is_ours)
		return noted("cannot put a handle into a NULL cache", cache ? 0 : EINVAL);
	if (cache->parts().store.has_cached(mr) &&
	    holds::try_drop_anywhere(*reinterpret_cast<const Handle *>(mr)))
		return 0;
	const NoCancel no_cancel;
	return noted(
		"cannot deregister the handle that was put",
		int_call([&] { return cache->put(mr, false); }),
		{{EINVAL,
		  "cannot put a handle that is not held: it has been put already, or is a copy or another cache's"}});
}

} // namespace

[[gnu::flatten]] const vext_mr *get(vext_mr_cache *opened, void *addr, size_t length,
				    unsigned access, unsigned flags)
{
	auto *cache = static_cast<Cache *>(opened);
	// The commonest kind of request has a copy of its own, from which the compiler drops the
	// comparisons that concern other kinds.
	if (!cache || !cache->is_ours || (access & ~unsigned{IBV_ACCESS_LOCAL_WRITE}) | flags)
		[[unlikely]]
		return get_other(cache, addr, length, access, flags);
	return start_get(*cache, addr, length, access & IBV_ACCESS_LOCAL_WRITE, 0);
}

int put(vext_mr_cache *opened, const vext_mr *mr)
{
	auto *cache = static_cast<Cache *>(opened);
	if (cache && cache->is_ours && cache->parts().store.has_cached(mr) &&
	    holds::try_drop(Chunk::word_of(*reinterpret_cast<const Handle *>(mr), my_shard)))
		[[likely]]
		return 0;
	return put_elsewhere(cache, mr);
}

[[gnu::flatten]] int get_many(vext_mr_cache *opened, const vext_mr_slice *slices, size_t count,
			      unsigned flags, const vext_mr **mrs)
{
	const bool bad = !opened || (count && (!slices || !mrs)) || flags & ~known_get_flags;
	if (bad || !opened->is_ours) [[unlikely]] {
		std::fill_n(mrs, mrs ? count : 0, nullptr);
		return noted("cannot get the slices with a NULL argument or an unknown flag",
			     bad ? EINVAL : ESTALE);
	}
	auto &cache = static_cast<Cache &>(*opened);
	Probes probes(count);
	for (size_t i = 0; i < count; i++) {
		const vext_mr_slice &slice = slices[i];
		if (slice.reserved || slice.pd > Handle::max_pd) [[unlikely]]
			return undo(cache, mrs, count, i,
				    noted("its PD is unknown, or reserved is not 0", EINVAL));
		const Request request =
			request_of(slice.addr, slice.length, slice.access, flags, slice.pd);
		if (!(mrs[i] = look_up(cache, request, guess_and_hold(cache, request), probes)))
			[[unlikely]]
			return undo(cache, mrs, count, i, errno);
	}
	return 0;
}

int put_many(vext_mr_cache *opened, const vext_mr *const *mrs, size_t count)
{
	if (!opened || (count && !mrs)) [[unlikely]]
		return noted("cannot put the handles", EINVAL);
	int first_error = 0;
	for (size_t i = 0; i < count; i++)
		if (const int error = put(opened, mrs[i]); error && !first_error) [[unlikely]]
			first_error = error;
	return first_error;
}

} // namespace vext::cache
