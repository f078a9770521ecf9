// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The hit path: no lock, no allocation, and no write but to this thread's own holder.
#include "hit.hpp"

#include "front.hpp"

namespace vext::cache {
namespace {

// Each step below is a tail call with the caller's own arguments, so that the likely ones need few
// registers. The kind of request is a template argument, so that they do not test for it again.
enum class Kind {
	plain, // no flags, and no access but local writing
	local,
	remote
};

constexpr bool is_plain(unsigned access, unsigned flags)
{
	return !((access & ~unsigned{IBV_ACCESS_LOCAL_WRITE}) | flags);
}

template <Kind kind> Request request_of(void *addr, size_t length, unsigned access, unsigned flags)
{
	if (kind == Kind::plain)
		return {reinterpret_cast<uintptr_t>(addr), length, access & IBV_ACCESS_LOCAL_WRITE,
			0};
	if ((kind == Kind::local) != !(access & remote_rights))
		__builtin_unreachable();
	return {reinterpret_cast<uintptr_t>(addr), length, access, flags};
}

// The guesses were wrong: entries overlap or share a hint, or it is a miss.
[[gnu::noinline]] const vext_mr *search(vext_mr_cache *front, void *addr, size_t length,
					unsigned access, unsigned flags, Holder &me)
{
	const Request request{reinterpret_cast<uintptr_t>(addr), length, access, flags};
	const vext_mr *mr = nullptr;
	if (front->lookup.search(request,
				 [&](uint32_t id) { return me.try_hold(id, request, mr); }))
		return mr;
	return slow_get(front, addr, length, access, flags, Settled::yes);
}

template <Kind kind>
[[gnu::noinline]] const vext_mr *guess_again(vext_mr_cache *front, void *addr, size_t length,
					     unsigned access, unsigned flags, Holder &me)
{
	const Request request = request_of<kind>(addr, length, access, flags);
	const Candidates guess = front->lookup.second_guess(request);
	if (const vext_mr *mr = nullptr; guess && me.try_hold(*guess, request, mr)) [[likely]]
		return mr;
	return search(front, addr, length, access, request.flags, me);
}

template <Kind kind>
[[gnu::always_inline]] inline const vext_mr *guess(vext_mr_cache *front, void *addr, size_t length,
						   unsigned access, unsigned flags, Holder &me)
{
	const Request request = request_of<kind>(addr, length, access, flags);
	const Candidates first = front->lookup.first_guess(request);
	if (const vext_mr *mr = nullptr; first && me.try_hold(*first, request, mr)) [[likely]]
		return mr;
	return guess_again<kind>(front, addr, length, access, request.flags, me);
}

// Any request that is not plain.
[[gnu::noinline]] const vext_mr *guess_other(vext_mr_cache *front, void *addr, size_t length,
					     unsigned access, unsigned flags, Holder &me)
{
	if ((access & ~cacheable_access) | (flags & ~known_get_flags)) [[unlikely]]
		return slow_get(front, addr, length, access, flags, Settled::yes);
	if (access & remote_rights)
		return guess<Kind::remote>(front, addr, length, access, flags, me);
	return guess<Kind::local>(front, addr, length, access, flags, me);
}

// Every change from before the call shows in the generation.
[[gnu::always_inline]] inline const vext_mr *settled_get(vext_mr_cache *front, void *addr,
							 size_t length, unsigned access,
							 unsigned flags, Holder &me)
{
	if (!front->up_to_date()) [[unlikely]]
		return slow_get(front, addr, length, access, flags, Settled::yes);
	if (!is_plain(access, flags)) [[unlikely]]
		return guess_other(front, addr, length, access, flags, me);
	return guess<Kind::plain>(front, addr, length, access, flags, me);
}

// The gate comes before the look-up: the other way round, hits are stale.
[[gnu::noinline]] const vext_mr *gated_get(vext_mr_cache *front, void *addr, size_t length,
					   unsigned access, unsigned flags, Holder &me)
{
	if (!front->try_settle())
		return slow_get(front, addr, length, access, flags, Settled::no);
	return settled_get(front, addr, length, access, flags, me);
}

} // namespace

const vext_mr *get(vext_mr_cache *front, void *addr, size_t length, unsigned access, unsigned flags)
{
	Holder *me = front ? front->my_holder() : nullptr;
	if (!me) [[unlikely]]
		return slow_get(front, addr, length, access, flags, Settled::not_asked);
	if (front->settle) [[unlikely]]
		return gated_get(front, addr, length, access, flags, *me);
	return settled_get(front, addr, length, access, flags, *me);
}

int put(vext_mr_cache *front, const vext_mr *mr)
{
	Holder *me = front ? front->my_holder() : nullptr;
	if (me && me->try_drop(mr)) [[likely]]
		return 0;
	return slow_put(front, mr);
}

} // namespace vext::cache
