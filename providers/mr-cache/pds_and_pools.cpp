// Adding and removing a cache's PDs and pools.
//
// Every pool is registered with every PD. Whichever of the two is added first enters its table, and
// then registers itself with all of the other kind, so calls that overlap leave no pair out. The
// lock is dropped while they register, so they look both up afresh for each piece.
#include <thread>

#include "cache.hpp"
#include "side_by_side.hpp"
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

// Hands out the keys of a map that the store's lock guards, in their order, to any thread.
template <typename Map>
std::optional<typename Map::key_type> take_next(Store &store, const Map &map,
						typename Map::key_type &next)
{
	const auto guard = store.lock();
	const auto found = map.lower_bound(next);
	if (found == map.end())
		return {};
	next = found->first + 1;
	return found->first;
}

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

// If it keeps being invalidated, the handle is not cached, and the piece is left to the first get.
Result<const Handle *> Cache::hold_piece(const Piece &piece, uint32_t pd)
{
	for (int spoilt_tries = 0;; spoilt_tries++) {
		auto guard = parts_.store.lock();
		Handle *known = parts_.store.hold(piece.request(pd).for_pool());
		guard.unlock();
		auto made = known ? Made{known} : register_piece(piece, pd);
		if (!made)
			return made.error();
		if (!made->bypassed || spoilt_tries == 4)
			return made->handle;
		put_unseen(*made->handle);
	}
}

// It also succeeds if the pool or the PD is removed meanwhile. Each round has smaller pieces than
// the last, and finds those that it has registered.
int Cache::register_pool(uint64_t id, uint32_t index)
{
	size_t limit = SIZE_MAX;
	for (int first_error = 0, error = -1;;) {
		auto guard = parts_.store.lock();
		Pool *found = pools_.find(id);
		const auto pd = parts_.pds.find(index);
		if (!found || pd == parts_.pds.end())
			return 0;
		if (!error) {
			found->max_piece = std::min(found->max_piece, limit);
			return 0;
		}
		if (first_error &&
		    limit < std::max(page_size(), found->range.length() / max_pieces))
			return first_error;
		limit = std::min({limit, found->max_piece, pd->second.max_mr_size});
		const Pool pool = *found;
		guard.unlock();

		const size_t size = std::min(pool.range.length(), std::bit_floor(limit));
		error = side_by_side(pool.count_pieces(limit), size, [&](size_t number) {
			auto held = hold_piece(pool.piece(number, limit), index);
			if (held)
				put_unseen(**held);
			return held.error().code;
		});
		if (!error)
			continue;
		first_error = first_error ? first_error : error;
		limit = may_be_too_large(error)
				? std::bit_floor(std::min(pool.range.length(), limit) - 1)
				: 0;
	}
}

// A PD that was added earlier may have larger pieces, each of which holds several of the pool's.
int Cache::get_pieces(uint64_t id, uint32_t pd, std::span<const vext_mr *> room, size_t &count)
{
	auto guard = parts_.store.lock();
	const Pool *found = pools_.find(id);
	if (!found || !found->ready || !parts_.pds.contains(pd))
		return EINVAL;
	const Pool pool = *found;
	guard.unlock();

	size_t got = 0;
	int error = int_call([&] {
		for (uintptr_t next = pool.range.start; next < pool.range.end; got++) {
			auto held = hold_piece(
				{id, pool.piece_at(next, pool.max_piece), pool.access, true}, pd);
			if (!held)
				return held.error().code == ENOENT ? EINVAL : held.error().code;
			next = (*held)->peek_range().end;
			if (got < room.size())
				room[got] = &(*held)->mr;
			else
				put_unseen(**held);
		}
		count = got;
		return got > room.size() ? ERANGE : 0;
	});
	for (const vext_mr *&mr : room.first(error ? std::min(got, room.size()) : 0))
		put_unseen(*reinterpret_cast<const Handle *>(std::exchange(mr, nullptr)));
	return error;
}

// Retires the chosen regions and releases them, the pools' MRs side by side. It retires only once,
// as another pool may take their addresses while the lock is dropped.
int Cache::release_pools(Store::Guard &guard, const Selection &which)
{
	size_t count = 0, largest = 0;
	parts_.store.each(which, [&](const Region &region) {
		if (region.account == Account::none)
			count++, largest = std::max(largest, region.bytes());
	});
	parts_.store.retire(which);
	guard.unlock();
	side_by_side(count, largest, [&](size_t) {
		auto its_guard = parts_.store.lock();
		parts_.releaser.release_each(its_guard, Region::State::dead, which);
		return 0;
	});
	guard.lock();
	return parts_.releaser.release_all(guard, which);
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

	size_t largest = 0;
	for (const auto &[id, pool] : pools_.by_id)
		largest = std::max(largest, pool.range.length());
	const size_t count = pools_.by_id.size();
	uint64_t next_id = 0; // guarded by the store's lock
	guard.unlock();

	const int error = side_by_side(count, largest, [&](size_t) {
		while (const auto id = take_next(parts_.store, pools_.by_id, next_id))
			if (const int failure = register_pool(*id, index))
				return failure;
		return 0;
	});
	if (!error)
		return index;
	// Only an add_pool that overlaps this call can be using it.
	while (remove_pd(index) == EBUSY)
		std::this_thread::sleep_for(std::chrono::milliseconds(1));
	return Error{error};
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
	if (parts_.store.has_holders({index}))
		return EBUSY;
	freed_after_unlock = parts_.pds.extract(found);
	return never_busy(release_pools(guard, {index}));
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
	const size_t count = parts_.pds.size();
	uint32_t next_pd = 0; // guarded by the store's lock
	guard.unlock();

	const int error = side_by_side(count, range.length(), [&](size_t) {
		while (const auto index = take_next(parts_.store, parts_.pds, next_pd))
			if (const int failure = register_pool(id, *index))
				return failure;
		return 0;
	});
	guard.lock();
	if (error) {
		// Other threads may have got the first pieces, and keep them until they put.
		end_pool(std::move(guard), pool);
		return Error{error};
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
	const int error = release_pools(guard, Selection::in(KeySpace::pools, pool.range));
	guard.unlock(); // before the nodes are freed
	return error;
}

} // namespace vext::cache
