// Adding and removing a cache's PDs and pools.
//
// Every pool is registered with every PD. Whichever of the two is added first enters its table, and
// then registers itself with all of the other kind, so calls that overlap leave no pair out. The
// lock is dropped while they register, so they look both up afresh for each piece.
#include <thread>

#include "cache.hpp"
#include "source/pool.hpp"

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

// ENOENT if the pool has gone.
Result<Made> Cache::register_piece(const Piece &piece, uint32_t pd)
{
	const Claim claim = parts_.sources.claim(piece.range);
	PoolSource source(*claim.source);
	return miss(parts_,
		    {piece.request(pd),
		     {&source, piece.range, {}, {}, claim.version},
		     piece.is_own,
		     piece.evicts},
		    [&] { return pools_.find(piece.pool) ? 0 : ENOENT; });
}

// It also succeeds if the pool or the PD is removed meanwhile.
int Cache::register_pool(uint64_t id, uint32_t index)
{
	size_t limit = SIZE_MAX;
	int error = 0, spoilt_tries = 0;
	for (uintptr_t next = 0;;) {
		auto guard = parts_.store.lock();
		Pool *pool = pools_.find(id);
		const auto pd = parts_.pds.find(index);
		if (!pool || pd == parts_.pds.end())
			return 0;
		if (error && limit < std::max(page_size(), pool->range.length() / max_pieces))
			return error;
		limit = std::min({limit, pool->max_piece, pd->second.max_mr_size});
		if (next == pool->range.end) {
			pool->max_piece = limit;
			return 0;
		}
		const Piece piece{id, pool->piece_at(std::max(next, pool->range.start), limit),
				  pool->access, true};
		Handle *known = parts_.store.hold(piece.request(index).for_pool());
		guard.unlock();

		auto made = known ? Made{known} : register_piece(piece, index);
		if (made) {
			put_unseen(*made->handle);
			// If it keeps being invalidated, the piece is left to the first get.
			if (!made->bypassed || ++spoilt_tries > 4)
				next = piece.range.end;
		} else {
			error = error ? error : made.error().code;
			limit = may_be_too_large(made.error().code)
					? std::bit_floor(piece.range.length() - 1)
					: 0;
		}
	}
}

Result<uint32_t> Cache::add_pd(ibv_pd *pd)
{
	auto node = node_of<Pds>({pd, on_device_});
	auto guard = parts_.store.lock();
	Pds &pds = parts_.pds;
	auto added = std::find_if(pds.begin(), pds.end(),
				  [&](const auto &each) { return each.second.pd == pd; });
	if (added == pds.end()) {
		if (pds.size() == VEXT_MR_CACHE_MAX_PDS || last_pd_ == Handle::max_pd)
			return Error{ENOSPC};
		node.key() = ++last_pd_;
		added = pds.insert(pds.end(), std::move(node));
	}
	added->second.adds++;
	const uint32_t index = added->first;

	for (uint64_t id = 0; pools_.by_id.upper_bound(id) != pools_.by_id.end(); guard.lock()) {
		id = pools_.by_id.upper_bound(id)->first;
		guard.unlock();
		if (const int error = int_call([&] { return register_pool(id, index); })) {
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
	Pds::node_type freed_after_unlock;
	auto guard = parts_.store.lock();
	const auto found = parts_.pds.find(index);
	if (found == parts_.pds.end() || !found->second.adds)
		return EINVAL;
	Pd &pd = found->second;
	if (pd.adds > 1 || index == 0) {
		pd.adds--;
		return 0;
	}
	if (parts_.store.has_holders({&pd}))
		return EBUSY;
	freed_after_unlock = parts_.pds.extract(found);
	return never_busy(parts_.releaser.release_all(guard, {&pd}));
}

Result<uint64_t> Cache::add_pool(Range range, uint32_t access)
{
	static constinit std::atomic<uint64_t> last_id{0};
	const uint64_t id = ++last_id;
	auto node = node_of<decltype(pools_.by_id)>({id, range, access});
	auto place = node_of<decltype(pools_.by_end)>(&node.mapped());
	node.key() = id;
	place.key() = range.end;

	auto guard = parts_.store.lock();
	if (pools_.at(range))
		return Error{EEXIST};
	Pool &pool = pools_.by_id.insert(std::move(node)).position->second;
	pools_.by_end.insert(std::move(place));
	for (uint32_t index = 0; parts_.pds.lower_bound(index) != parts_.pds.end(); index++) {
		index = parts_.pds.lower_bound(index)->first;
		guard.unlock();
		const int error = int_call([&] { return register_pool(id, index); });
		guard.lock();
		if (error) {
			// Other threads may have got the first pieces, and keep them until they
			// put.
			end_pool(std::move(guard), pool);
			return Error{error};
		}
	}
	pool.ready = true;
	return id;
}

int Cache::remove_pool(uint64_t id)
{
	auto guard = parts_.store.lock();
	const Pool *pool = pools_.find(id);
	if (!pool || !pool->ready)
		return EINVAL;
	if (parts_.store.has_holders(Selection::in(KeySpace::pools, pool->range)))
		return EBUSY;
	return never_busy(end_pool(std::move(guard), *pool));
}

int Cache::end_pool(Store::Guard guard, const Pool &pool)
{
	const auto place = pools_.by_end.extract(pool.range.end);
	const auto node = pools_.by_id.extract(pool.id);
	const int error =
		parts_.releaser.release_all(guard, Selection::in(KeySpace::pools, pool.range));
	guard.unlock(); // before the nodes are freed
	return error;
}

} // namespace vext::cache
