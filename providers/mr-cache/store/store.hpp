// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Regions by address, and who holds their registrations. It is the only place where a region's
// state changes or a registration enters or leaves the cache. It makes no system call but to map
// its own memory, never calls the allocator, and does not know why it is told to do things.
//
// From its miss until it is released, a registration is in one of five queues:
//   cached    a get can find it; its region is valid
//   on device the same for device memory and dma-bufs
//   pooled    the same for a pool's. These have an index of their own, and policy never sees them
//   uncached  a miss is making it, or it is held and no get can find it: the last put ends it
//   dead      nobody holds it and no get can find it: it waits to be released
#pragma once

#include <optional>

#include "holds.hpp"
#include "index.hpp"
#include "util/interval_set.hpp"
#include "util/mutex.hpp"
#include "util/slab.hpp"

namespace vext::cache {

// What a miss is to make.
struct Plan {
	bool in_pool() const { return memory == Memory::pool; }

	Request request; // for a pool, of a whole piece
	const Pd *pd = nullptr;
	Memory memory = Memory::host;
	bool pools_own = false; // see Handle::pools_own
	bool evicts = true;	// if the device is short of resources
};

// Two inodes may have one key.
inline Range key_of_dmabuf(uint64_t inode)
{
	const uintptr_t start = static_cast<uintptr_t>(inode) & UINTPTR_MAX / 2;
	return {start, start + 1};
}

class Store {
public:
	// These need no lock.

	const Index &index() const { return index_; }
	const Index &pool_index() const { return pool_index_; }
	// A guess that needs no hash: the first PD's own MR of the pools, if it has only one. With
	// one region UCX is at its fastest too; see the benchmark's slices of a pool.
	Handle *sole_piece() const { return sole_piece_.load(std::memory_order_acquire); }
	bool has_pools() const { return pooled_count_.load(std::memory_order_relaxed); }

	// Takes a shared hold if this registration serves the request, and its word in this
	// thread's shard is open. The caller must then check that it is valid.
	[[gnu::always_inline]] static bool try_hold(const Handle &handle, const Request &request)
	{
		return holds::try_take(handle, [&] { return serves(handle, request); });
	}

	// The same for a guess from the pools' index.
	[[gnu::always_inline]] static bool try_hold_pooled(const Handle &handle,
							   const Request &request)
	{
		return holds::try_take(handle, [&] { return serves_pooled(handle, request); });
	}

	static bool serves_pooled(const Handle &handle, const Request &request)
	{
		const uint32_t pd = handle.peek_pd(), access = handle.peek_access();
		return (request.access & remote_rights ? (pd & ~Handle::pools_own) == request.pd &&
								 access == request.access
						       : pd == (request.pd | Handle::pools_own) &&
								 request.takes_pools_own(access)) &&
		       request.fits(handle.peek_range());
	}

	// Of what is cached and not held, but for one source's. Exact if no other thread is using
	// the cache.
	uint64_t idle_bytes(const Source &except) const;

	// All the rest needs this lock.
	using Guard = std::unique_lock<Mutex>;
	Guard lock() { return Guard(lock_); }

	// Gets and puts

	// Null unless the caller's pointer is one of this store's handles.
	Handle *handle_of(const vext_mr *mr) const;
	// Takes a hold of a registration that serves the request, if there is one.
	Handle *hold(const Request &request);
	Handle *hold_pooled(const Request &request);
	// accept is asked about the watch of each region of that inode.
	Handle *hold_dmabuf(uint64_t inode, const Request &request,
			    const std::function<bool(void *)> &accept);
	// Drops a hold, and returns the registration. Null if nobody held it. After the last hold
	// of one that is not cached, the caller must release it.
	Registration *drop(Handle &handle);
	// A miss counts as a holder. After "no", none comes while the caller keeps the lock.
	bool has_holders(const Selection &which);

	// Misses

	// Whether a region has all the pages of this range, but not just its bytes.
	bool has_other_bytes_around(Range range) const;
	// A new registration, in the valid region of this very range or else in a new, pending one.
	Registration &begin(const Plan &plan, Range range, Source &source);
	// Gives the registration its MR, and the caller a hold. It is cached if that is wanted and
	// its region has not become invalid.
	void finish(Registration &registration, const Plan &plan, const vext_mr &mr, bool wanted);

	// The way out

	// Takes a cached registration out of the cache. Its holders keep it.
	void retire(Registration &registration);
	// Each returns how many registrations it retired.
	size_t invalidate(Region &region);
	size_t invalidate(Range pages);
	size_t invalidate_host_memory();
	// For a pool, it also keeps the misses in flight from being cached.
	void retire_all(const Selection &which);

	// Takes a registration that nobody holds out of its queue and its region. Returns the
	// region if that was its last: end the watch, and then destroy it.
	Region *detach(Registration &registration);
	// A region can also be kept by a reference alone. Dropping that gives what detach() does.
	static void add_reference(Region &region) { region.references++; }
	Region *drop_reference(Region &region);
	void destroy(Region &region) { regions_.destroy(region); }
	void destroy(Registration &registration);

	// visit may retire the registration that it is given.
	template <typename Visit> void each_cached_in(Range pages, Visit &&visit)
	{
		tree_.find_overlapping(pages, [&](IntervalNode &node) {
			auto &cached = static_cast<Region &>(node).cached;
			for (auto next = cached.begin(); next != cached.end();)
				visit(*next++);
			return false;
		});
	}

	// Policy may change the order of the cached and the on-device queue.
	Queue &cached() { return cached_; }
	Queue &on_device() { return on_device_; }
	uint64_t on_device_count() const { return on_device_count_; }
	Queue &dead() { return dead_; }
	uint64_t cached_count() const { return cached_count_; }
	uint64_t entry_count() const { return cached_count_ + on_device_count_ + pooled_count_; }
	uint64_t pooled_bytes() const { return pooled_bytes_; }
	struct DeviceBytes {
		uint64_t all = 0, idle = 0;
	};
	DeviceBytes device_bytes() const;
	uint64_t dead_bytes() const { return dead_bytes_; }

private:
	static bool serves(const Handle &handle, const Request &request)
	{
		return handle.peek_pd() == request.pd && request.allows(handle.peek_access()) &&
		       request.fits(handle.peek_range());
	}

	template <typename Visit> void each_cached(const Selection &which, Visit &&visit);
	Region *region_to_join(const Plan &plan, Range range, const Source &source);
	IntervalSet &tree_of(const Region &region)
	{
		return region.memory == Memory::dmabuf ? dmabufs_ : tree_;
	}
	Registration &any_free();
	Handle *hold_in(const Index &index, const Request &request);
	void advance(Region &region, Region::State next);

	// What a hit reads comes first, away from the cache lines that other calls write.
	std::atomic<uint64_t> pooled_count_{0};
	std::atomic<Handle *> sole_piece_{nullptr};
	Index index_, pool_index_;
	Slab<Chunk> chunks_;

	// Nothing is allocated, registered, deregistered, watched or unwatched under it.
	alignas(64) Mutex lock_;
	Arena<Region> regions_;
	IntervalSet tree_, dmabufs_; // the regions that are pending or valid
	Queue cached_, on_device_, pooled_, uncached_, dead_, free_;
	size_t constructed_ = 0; // registrations in the chunks
	uint64_t cached_count_ = 0, on_device_count_ = 0, pooled_bytes_ = 0;
	uint64_t first_pds_pieces_ = 0;
	// Whether misses have differed in more than their range. See region_to_join().
	std::optional<std::array<uint32_t, 3>> last_kind_;
	bool kinds_differ_ = false;
	uint64_t dead_bytes_ = 0; // of all that are no longer cached, held ones too
};

} // namespace vext::cache
