// Regions by their keys, and who holds them. It is the only place where a region's state changes.
// It makes no system call but to map its own memory, never calls the allocator, and does not know
// why it is told to do things.
#pragma once

#include <functional>

#include "bins.hpp"
#include "holds.hpp"
#include "index.hpp"
#include "util/mutex.hpp"
#include "util/slab.hpp"

namespace vext::cache {

class alignas(64) Store {
public:
	using State = Region::State;

	// on_retire hears of each region that leaves the cache, under the lock.
	explicit Store(std::function<void(const Region &)> on_retire)
		: on_retire_(std::move(on_retire))
	{
	}

	// These need no lock.

	// Keys that are not addresses have none.
	const Index &index(KeySpace space) const { return indexes_[space == KeySpace::pools]; }

	// Whether the caller's pointer, to anything that is mapped, is a handle that is cached
	// here.
	[[gnu::always_inline]] bool has_cached(const vext_mr *mr) const
	{
		// An aligned pointer has the rest of its cache line behind it.
		const auto *handle = reinterpret_cast<const Handle *>(mr);
		return mr && reinterpret_cast<uintptr_t>(mr) % alignof(Handle) == 0 &&
		       (handle->stamp.load(std::memory_order_acquire) & ~Handle::check_bits) ==
			       stamp_of(*handle);
	}

	// Of what is cached and not held, by account. Exact if no other thread is using the cache.
	std::array<uint64_t, accounts> idle_bytes();

	// All the rest needs this lock.
	using Guard = std::unique_lock<Mutex>;
	Guard lock() { return Guard(lock_); }

	// Gets and puts

	// Takes a hold of a region that serves the request, if there is one. The source is needed
	// only for keys that are not addresses.
	Handle *hold(const Request &request, const Source *source = nullptr);
	// Drops a hold. Null unless the caller's pointer is a handle of ours that was held.
	Region *drop(const vext_mr *mr);
	// A miss counts as a holder. After "no", none comes while the caller keeps the lock.
	bool has_holders(const Selection &which);

	// Misses

	// Whether a region has all the pages of this range, but not just its bytes.
	bool has_other_bytes_around(Range range);
	// The newest cached region with the same key and terms, or null.
	const Region *twin_of(const Region &region);
	// A pending region. Throws std::bad_alloc.
	Region &begin(Range key, Kind kind, Account account, const Pd *pd, const Source *source);
	void give_mr(Region &region, const vext_mr &mr);
	// Gives the caller a hold of a region with an MR, and caches it if it is still pending.
	void finish(Region &region, const Request &request, bool serves_local);

	// The way out

	// Keeps a pending region out of the cache, or takes a cached one out. True for the latter.
	bool retire(Region &region);
	// Returns how many were cached.
	uint64_t retire(const Selection &which);
	// The same for the idle ones of a kind that lie inside the range.
	uint64_t retire_covered(const Kind &kind, Range range);
	// For a region that nobody holds. It is stuck afterwards if there is an error.
	void begin_release(Region &region);
	void end_release(Region &region, int error);

	// Visits those that are pending or cached. visit may not retire them.
	template <typename Visit> void each(const Selection &which, Visit &&visit)
	{
		bins_.any_of(which.pd, [&](const Bins::Bin &bin) {
			return which.has(bin.kind) &&
			       Bins::any_in(bin, which.range, [&](Region &region) {
				       if (which.has(region))
					       visit(region);
				       return false;
			       });
		});
	}
	// The same for the cached ones of a kind that overlap the range.
	template <typename Visit> void each_cached(const Kind &kind, Range range, Visit &&visit)
	{
		if (const Bins::Bin *bin = bins_.find(kind))
			Bins::any_in(*bin, range, [&](Region &region) {
				if (region.is_cached())
					visit(region);
				return false;
			});
	}

	// The cached regions of one account. Policy may change their order.
	struct Shelf {
		Queue queue;
		uint64_t count = 0, bytes = 0;
	};
	Shelf &shelf(Account account) { return shelves_[static_cast<size_t>(account)]; }
	// Those of any other state, oldest first.
	Queue &queue(State state) { return queues_[static_cast<size_t>(state)]; }
	// The regions, cached or held, whose watches are polled.
	RegionList<&Region::in_polled> &polled() { return polled_; }

	uint64_t next_turn() const { return turns_; }
	// Of all that were cached and are not yet released, held ones too.
	uint64_t dead_bytes() const { return dead_bytes_; }

private:
	// It has the handle's address in it, so that a copy of a handle does not pass for it.
	uintptr_t stamp_of(const Handle &handle) const
	{
		return reinterpret_cast<uintptr_t>(this) ^ reinterpret_cast<uintptr_t>(&handle);
	}
	Index *index_of(KeySpace space)
	{
		return space == KeySpace::files ? nullptr : &indexes_[space == KeySpace::pools];
	}
	void move(Region &region, State state);
	uint64_t retire_all(Queue &chosen);

	// What a hit reads comes first, away from the cache lines that other calls write.
	std::array<Index, 2> indexes_;
	Slab<Chunk> chunks_;

	// Nothing is allocated, registered, deregistered, watched or unwatched under it.
	alignas(64) Mutex lock_;
	Bins bins_;
	std::array<Shelf, accounts> shelves_;
	std::array<Queue, static_cast<size_t>(State::free) + 1> queues_;
	RegionList<&Region::in_polled> polled_;
	size_t constructed_ = 0; // regions in the chunks
	uint64_t turns_ = 0, dead_bytes_ = 0;
	const std::function<void(const Region &)> on_retire_;
};

} // namespace vext::cache
