// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The hit path: look the request up, take a hold, and ask the validity check. It takes no lock and
// allocates nothing. Whatever it cannot serve goes to the cache, which takes the lock.
//
// Each step passes the caller's own arguments on to the next in a tail call. That way the likely
// steps save no registers for the sake of the unlikely ones.
#include "hit.hpp"

#include "cache.hpp"
#include "find.hpp"
#include "util/explain.hpp"
#include "util/thread.hpp"

namespace vext::cache {
namespace {

Request request_of(void *addr, size_t length, unsigned access, unsigned flags)
{
	return {reinterpret_cast<uintptr_t>(addr), length, access, flags};
}

[[gnu::noinline]] const vext_mr *get_locked(Cache *cache, void *addr, size_t length,
					    unsigned access, unsigned flags,
					    Handle *refused = nullptr, Validity answer = {})
{
	const NoCancel no_cancel;
	const vext_mr *mr = pointer_call([&]() -> Result<const vext_mr *> {
		if (cache && !cache->is_ours)
			return Error{ESTALE};
		if (!cache || flags & ~known_get_flags)
			return Error{EINVAL};
		Probes probes;
		return cache->get(request_of(addr, length, access, flags), refused, answer, probes);
	});
	return noted("cannot get a registration", mr);
}

[[gnu::noinline]] const vext_mr *follow_cpu(const vext_mr *mr)
{
	choose_shard();
	return mr;
}

[[gnu::always_inline]] inline const vext_mr *count_hit(Cache *cache, const vext_mr *mr)
{
	if (cache->statistics().count_hit() % hits_per_look_at_cpu == 0) [[unlikely]]
		return follow_cpu(mr);
	return mr;
}

[[gnu::noinline]] const vext_mr *check_fully(Cache *cache, void *addr, size_t length,
					     unsigned access, unsigned flags, Handle &held)
{
	Probes probes;
	const Validity answer = cache->check(held, Range::of(addr, length), probes);
	if (answer == Validity::current)
		return count_hit(cache, &held.mr);
	return get_locked(cache, addr, length, access, flags, &held, answer);
}

[[gnu::always_inline]] inline const vext_mr *check(Cache *cache, void *addr, size_t length,
						   unsigned access, unsigned flags, Handle &held)
{
	if (cache->is_plainly_current(held)) [[likely]]
		return count_hit(cache, &held.mr);
	return check_fully(cache, addr, length, access, flags, held);
}

// The guesses were wrong: registrations overlap or share a hint, or it is a miss.
[[gnu::noinline]] const vext_mr *search(Cache *cache, void *addr, size_t length, unsigned access,
					unsigned flags)
{
	if (Handle *held = search_and_hold(cache->store(), request_of(addr, length, access, flags)))
		return check(cache, addr, length, access, flags, *held);
	return get_locked(cache, addr, length, access, flags);
}

// Holds the guessed handle and checks it, or else goes on to the next step.
template <auto next_step>
[[gnu::always_inline]] inline const vext_mr *try_guess(Cache *cache, const Request &request,
						       Handle *guess)
{
	void *addr = request.range().addr();
	if (guess && Store::try_hold(*guess, request)) [[likely]]
		return check(cache, addr, request.length, request.access, request.flags, *guess);
	return next_step(cache, addr, request.length, request.access, request.flags);
}

[[gnu::noinline]] const vext_mr *get_inside(Cache *cache, void *addr, size_t length,
					    unsigned access, unsigned flags)
{
	const Request request = request_of(addr, length, access, flags);
	return try_guess<search>(cache, request, cache->store().index().second_guess(request));
}

[[gnu::always_inline]] inline const vext_mr *get_at_start(Cache *cache, const Request &request)
{
	return try_guess<get_inside>(cache, request, cache->store().index().first_guess(request));
}

[[gnu::noinline]] const vext_mr *get_other(Cache *cache, void *addr, size_t length, unsigned access,
					   unsigned flags)
{
	constexpr unsigned without_lock = known_get_flags & ~VEXT_MR_EXCLUSIVE;
	const Request request = request_of(addr, length, access, flags);
	if ((access & ~cacheable_access) | (flags & ~without_lock) || cache->ends_at_put(request))
		return get_locked(cache, addr, length, access, flags);
	return get_at_start(cache, request);
}

[[gnu::noinline]] const vext_mr *get_remote(Cache *cache, void *addr, size_t length,
					    unsigned access, unsigned flags)
{
	if (!(access & remote_rights) || (access & ~cacheable_access) | flags ||
	    !cache->keeps_keys()) [[unlikely]]
		return get_other(cache, addr, length, access, flags);
	return get_at_start(cache, request_of(addr, length, access, 0));
}

[[gnu::noinline]] const vext_mr *search_pools(Cache *cache, void *addr, size_t length,
					      unsigned access, unsigned flags)
{
	const Request request = request_of(addr, length, access, flags);
	if (request.suits_pool() && !(flags & ~known_get_flags))
		if (const auto held = search_pools_and_hold(cache->store(), request.for_pool()))
			return *held ? check(cache, addr, length, access, flags, **held)
				     : get_locked(cache, addr, length, access, flags);
	return get_other(cache, addr, length, access, flags);
}

// Pools come first, as ordinary entries may overlap them.
[[gnu::noinline]] const vext_mr *get_with_pools(Cache *cache, void *addr, size_t length,
						unsigned access, unsigned flags)
{
	const Request request = request_of(addr, length, access, flags);
	Handle *held = nullptr;
	// As in get(), the commonest kind of request has a copy of its own.
	if (!((access & ~unsigned{IBV_ACCESS_LOCAL_WRITE}) | flags)) [[likely]]
		held = guess_pool_and_hold(
			cache->store(),
			request_of(addr, length, access & IBV_ACCESS_LOCAL_WRITE, 0));
	else if (flags == VEXT_MR_COVER && request.cacheable())
		held = guess_pool_and_hold(
			cache->store(), request_of(addr, length, access, VEXT_MR_COVER).for_pool());
	if (held) [[likely]]
		return check(cache, addr, length, access, flags, *held);
	return search_pools(cache, addr, length, access, flags);
}

[[gnu::noinline]] int put_locked(Cache *cache, const vext_mr *mr)
{
	if (cache && !cache->is_ours)
		return 0;
	const NoCancel no_cancel;
	return noted("cannot put a handle",
		     cache ? int_call([&] { return cache->put(mr, false); }) : EINVAL);
}

// The get was made on another CPU, as when a completion thread puts.
[[gnu::noinline]] int put_elsewhere(Cache *cache, const Handle &handle)
{
	return holds::try_drop_anywhere(handle) ? 0 : put_locked(cache, &handle.mr);
}

} // namespace

const vext_mr *get(vext_mr_cache *opened, void *addr, size_t length, unsigned access,
		   unsigned flags)
{
	auto *cache = static_cast<Cache *>(opened);
	if (!cache || !cache->is_ours) [[unlikely]]
		return get_locked(cache, addr, length, access, flags);
	if (cache->store().has_pools()) [[unlikely]]
		return get_with_pools(cache, addr, length, access, flags);
	// The two commonest kinds of request each have a copy of the first guess, from which the
	// compiler drops the comparisons that concern other kinds.
	if ((access & ~unsigned{IBV_ACCESS_LOCAL_WRITE}) | flags) [[unlikely]]
		return get_remote(cache, addr, length, access, flags);
	return get_at_start(cache, request_of(addr, length, access & IBV_ACCESS_LOCAL_WRITE, 0));
}

int put(vext_mr_cache *opened, const vext_mr *mr)
{
	auto *cache = static_cast<Cache *>(opened);
	if (!cache || !cache->is_ours || !cache->has_cached(mr)) [[unlikely]]
		return put_locked(cache, mr);
	const auto &handle = *reinterpret_cast<const Handle *>(mr);
	return holds::try_drop(Chunk::word_of(handle, my_shard)) ? 0 : put_elsewhere(cache, handle);
}

} // namespace vext::cache
