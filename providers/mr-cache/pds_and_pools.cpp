// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Adding and removing a cache's PDs and pools.
//
// Every pool is registered with every PD. Whichever of the two is added first enters its table, and
// then registers itself with all of the other kind, so calls that overlap leave no pair out. The
// lock is dropped while they register, so they look both up afresh for each piece.
#include <thread>

#include "cache.hpp"

namespace vext::cache {
namespace {

// Devices differ in the error that they give for an MR that is too large.
bool may_be_too_large(int error)
{
	return error == EINVAL || error == E2BIG || error == ENOMEM || error == EIO ||
	       error == EFAULT;
}

constexpr size_t max_pieces = 4096;

} // namespace

// It also succeeds if the pool or the PD is removed meanwhile.
int Cache::register_pool(Range range, uint64_t id, uint32_t pd_index)
{
	const Claim claim = sources_.devices.claim(range);
	std::optional<size_t> limit;
	int first_error = 0, spoilt_tries = 0;
	for (uintptr_t next = range.start;;) {
		auto guard = store_.lock();
		Pool *pool = pools_.first_from(range.start);
		const Pd *pd = pds_.find(pd_index);
		if (!pool || pool->id != id || !pd)
			return 0;
		const size_t size = std::min(limit.value_or(SIZE_MAX), pool->max_piece);
		if (next == range.end) {
			pool->max_piece = size;
			return 0;
		}

		const Plan plan = Piece{pool->piece_at(next, size), pool->access, true}.plan(*pd);
		const Range piece = plan.request.range();
		if (const Handle *known = store_.hold_pooled(plan.request)) {
			guard.unlock();
			reclaimer_.put_unseen(*known);
			next = piece.end;
			continue;
		}
		Miss miss(parts(), std::move(guard), plan, {sources_.pool, claim.source.get()});
		// Only now, as the miss keeps the PD from being removed.
		if (!limit && *(limit = pd->max_mr_size()) < piece.length())
			continue;
		auto made = miss.run();
		if (made) {
			Probes probes;
			reclaimer_.put_unseen(choose(**made, miss.twin(), probes));
			// If it keeps being invalidated, the piece is left to the first get.
			if (!miss.bypassed() || ++spoilt_tries > 4)
				next = piece.end;
			continue;
		}
		first_error = first_error ? first_error : made.error().code;
		limit = std::bit_floor(piece.length() - 1);
		if (!may_be_too_large(made.error().code) ||
		    *limit < std::max(page_size(), range.length() / max_pieces))
			return first_error;
	}
}

Result<uint32_t> Cache::add_pd(ibv_pd *pd)
{
	auto guard = store_.lock();
	auto added = pds_.add(pd);
	if (!added)
		return added.error();
	const uint32_t index = (*added)->index;

	for (Range range; const Pool *pool = pools_.first_from(range.end); guard.lock()) {
		range = pool->range();
		const uint64_t id = pool->id;
		guard.unlock();
		if (const int error = int_call([&] { return register_pool(range, id, index); })) {
			// Only an add_pool that overlaps this call can be using it.
			while (remove_pd(index) == EBUSY)
				std::this_thread::sleep_for(std::chrono::milliseconds(1));
			return Error{error};
		}
	}
	return index;
}

int Cache::remove_pd(uint32_t index)
{
	auto guard = store_.lock();
	Pd *pd = pds_.find(index);
	if (!pd || !pd->adds)
		return EINVAL;
	if (pd->adds > 1 || pd == &pds_.first()) {
		pd->adds--;
		return 0;
	}
	if (store_.has_holders({pd, {}}))
		return EBUSY;
	pds_.withdraw(*pd);
	const int error = reclaimer_.release_all(guard, {pd, {}});
	pds_.destroy(*pd);
	return never_busy(error);
}

Result<uint64_t> Cache::add_pool(Range range, uint32_t access)
{
	auto guard = store_.lock();
	auto added = pools_.add(range, access);
	if (!added)
		return added.error();
	Pool &pool = **added;

	for (uint32_t index = 0; const Pd *pd = pds_.first_from(index); index++, guard.lock()) {
		index = pd->index;
		guard.unlock();
		if (const int error =
			    int_call([&] { return register_pool(range, pool.id, index); })) {
			// Other threads may have got the first pieces, and keep them until they
			// put.
			guard.lock();
			pools_.remove(pool);
			reclaimer_.release_all(guard, {nullptr, range});
			return Error{error};
		}
	}
	pool.ready = true;
	return pool.id;
}

int Cache::remove_pool(uint64_t id)
{
	auto guard = store_.lock();
	Pool *pool = pools_.find(id);
	if (!pool || !pool->ready)
		return EINVAL;
	const Selection its{nullptr, pool->range()};
	if (store_.has_holders(its))
		return EBUSY;
	pools_.remove(*pool);
	return never_busy(reclaimer_.release_all(guard, its));
}

} // namespace vext::cache
