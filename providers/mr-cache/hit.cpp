// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The hit path: no lock, no allocation, and no write but to this thread's own holder.
#include "hit.hpp"

#include "front.hpp"

namespace vext::cache {
namespace {

// The first guess was wrong: the request starts inside an entry, or it is a miss.
[[gnu::noinline]] const vext_mr *search(vext_mr_cache *front, void *addr, size_t length,
					unsigned access, unsigned flags, Holder &me)
{
	const Request request{reinterpret_cast<uintptr_t>(addr), length, access, flags};
	const Handle *handle = front->lookup.search(
		request, [&](const Handle &candidate) { return me.try_hold(candidate, request); });
	return handle ? &handle->mr : slow_get(front, addr, length, access, flags, Settled::yes);
}

// Every change from before the call shows in the generation.
[[gnu::always_inline]] inline const vext_mr *settled_get(vext_mr_cache *front, void *addr,
							 size_t length, unsigned access,
							 unsigned flags, Holder &me)
{
	if (!front->up_to_date()) [[unlikely]]
		return slow_get(front, addr, length, access, flags, Settled::yes);
	const Request request{reinterpret_cast<uintptr_t>(addr), length, access, flags};
	if (const auto guess = front->lookup.first_guess(request)) [[likely]] {
		const Handle &handle = *guess;
		if (me.try_hold(handle, request)) [[likely]]
			return &handle.mr;
	}
	return search(front, addr, length, access, flags, me);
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
	if (!me || ((access & ~cacheable_access) | (flags & ~known_get_flags))) [[unlikely]]
		return slow_get(front, addr, length, access, flags, Settled::not_asked);
	if (front->settle)
		return gated_get(front, addr, length, access, flags, *me);
	return settled_get(front, addr, length, access, flags, *me);
}

int put(vext_mr_cache *front, const vext_mr *mr)
{
	Holder *me = front ? front->my_holder() : nullptr;
	const Handle *handle = me ? Handle::of(front, mr) : nullptr;
	if (handle && me->try_drop(*handle)) [[likely]]
		return 0;
	return slow_put(front, mr);
}

} // namespace vext::cache
