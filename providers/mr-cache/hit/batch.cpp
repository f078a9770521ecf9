// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// get_many and put_many. A slice takes the steps of a get, but shares the probes' answers.
#include "cache.hpp"
#include "find.hpp"
#include "hit.hpp"
#include "util/explain.hpp"
#include "util/thread.hpp"

namespace vext::cache {
namespace {

[[gnu::always_inline]] inline Handle *find_and_hold(const Cache &cache, const Request &request)
{
	const Store &store = cache.store();
	if (store.has_pools() && request.suits_pool()) {
		if (Handle *held = guess_pool_and_hold(store, request.for_pool()))
			return held;
		if (const auto held = search_pools_and_hold(store, request.for_pool()))
			return *held;
	}
	if (!request.cacheable() || request.exclusive() || cache.ends_at_put(request))
		return nullptr;
	Handle *guess = store.index().first_guess(request);
	if (guess && Store::try_hold(*guess, request))
		return guess;
	guess = store.index().second_guess(request);
	if (guess && Store::try_hold(*guess, request))
		return guess;
	return search_and_hold(store, request);
}

[[gnu::noinline]] const vext_mr *get_locked(Cache &cache, Request request, Handle *refused,
					    Validity answer, Probes &probes)
{
	const NoCancel no_cancel;
	return pointer_call([&] { return cache.get(request, refused, answer, probes); });
}

[[gnu::always_inline]] inline const vext_mr *get_slice(Cache &cache, const vext_mr_slice &slice,
						       unsigned flags, Probes &probes)
{
	const Request request{reinterpret_cast<uintptr_t>(slice.addr), slice.length, slice.access,
			      flags, slice.pd};
	if (slice.reserved || slice.pd > Pds::max_index) [[unlikely]] {
		errno = EINVAL;
		return nullptr;
	}
	Handle *held = find_and_hold(cache, request);
	const Validity answer =
		held ? cache.check(*held, request.range(), probes) : Validity::changed;
	if (answer != Validity::current) [[unlikely]]
		return get_locked(cache, request, held, answer, probes);
	if (cache.statistics().count_hit() % hits_per_look_at_cpu == 0) [[unlikely]]
		choose_shard();
	return &held->mr;
}

[[gnu::noinline]] int undo(Cache &cache, const vext_mr **mrs, size_t count, size_t failed)
{
	const int error = errno;
	const NoCancel no_cancel;
	for (size_t i = 0; i < failed; i++)
		cache.put_unseen(*reinterpret_cast<const Handle *>(mrs[i]));
	std::fill_n(mrs, count, nullptr);
	// With VEXT_MR_LOOKUP this is an everyday answer, and not worth a line in the log.
	if (error == ENOENT)
		return noted("a slice is not cached", error);
	std::array<char, 64> what{};
	std::snprintf(what.data(), what.size(), "cannot get slice %zu of %zu", failed, count);
	return explain({error}, what.data()).code;
}

} // namespace

int get_many(vext_mr_cache *opened, const vext_mr_slice *slices, size_t count, unsigned flags,
	     const vext_mr **mrs)
{
	const bool bad = !opened || (count && (!slices || !mrs)) || flags & ~known_get_flags;
	if (bad || !opened->is_ours) [[unlikely]] {
		std::fill_n(mrs, mrs ? count : 0, nullptr);
		return noted("cannot get the slices", bad ? EINVAL : ESTALE);
	}
	auto &cache = static_cast<Cache &>(*opened);
	Probes probes(count);
	for (size_t i = 0; i < count; i++)
		if (!(mrs[i] = get_slice(cache, slices[i], flags, probes))) [[unlikely]]
			return undo(cache, mrs, count, i);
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
	return noted("cannot put a handle", first_error);
}

} // namespace vext::cache
