// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the store keeps: regions, their registrations, and the handle of each registration.
#pragma once

#include <atomic>
#include <optional>

#include <boost/intrusive/list.hpp>

#include <infiniband/vext_mr_cache.h>

#include "util/interval_tree.hpp"

namespace vext::cache {

// These three are only ever pointed to here.
class Exported;
class Source;
struct Pd;

struct Region;

// The part of a registration that callers see and that a hit reads: one cache line, which hits do
// not write. It stays mapped until the cache closes, so following an outdated hint to it is
// harmless.
struct alignas(64) Handle {
	// First, as callers get its address. It changes only while nobody holds it.
	vext_mr mr;
	// The region's source for as long as the registration is cached, and otherwise 0. It is
	// combined with this handle's address, so that a copy of the handle does not pass for it.
	std::atomic<uintptr_t> source;
	// A bit for each shard that may be counting its holds. See holds.hpp.
	std::atomic<uint32_t> shards;
	// The index of its PD, and the flags below. It changes only while nobody holds it.
	std::atomic<uint32_t> pd;

	// It has the rights that its pool was added with, and so serves local requests too.
	static constexpr uint32_t pools_own = 1U << 31;
	// Its range is not one of addresses, so no hint that leads here may serve a get.
	static constexpr uint32_t of_dmabuf = 1U << 30;

	// Pairs with the release below. A 0 that Store::retire() has stored is seen
	// because of the acquire in HostSource::has_changes().
	Source *cached_by() const
	{
		const uintptr_t word = source.load(std::memory_order_acquire);
		return word ? reinterpret_cast<Source *>(word ^ address()) : nullptr;
	}
	void set_cached_by(const Source &its)
	{
		source.store(reinterpret_cast<uintptr_t>(&its) ^ address(),
			     std::memory_order_release);
	}
	uintptr_t address() const { return reinterpret_cast<uintptr_t>(this); }

	// For a thread that does not hold it. What it reads may be torn or another registration's.
	Range peek_range() const
	{
		return Range::of(__atomic_load_n(&mr.addr, __ATOMIC_RELAXED),
				 __atomic_load_n(&mr.length, __ATOMIC_RELAXED));
	}
	uint32_t peek_access() const { return __atomic_load_n(&mr.access, __ATOMIC_RELAXED); }
	uint32_t peek_pd() const { return pd.load(std::memory_order_relaxed); }
};

using ListHook = boost::intrusive::list_member_hook<
	boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

// One MR of a region. Guarded by the store's lock.
struct Registration {
	explicit Registration(Handle &its_handle) : handle(its_handle) {}

	// Whether a get can find it.
	bool is_cached() const { return in_region.is_linked(); }
	size_t bytes() const { return handle.peek_range().pages().length(); }
	void count_hits(uint64_t more)
	{
		hits = static_cast<uint16_t>(std::min<uint64_t>(hits + more, UINT16_MAX));
	}

	Handle &handle;
	Region *region = nullptr; // its holders read this without the lock
	const Pd *pd = nullptr;
	ListHook in_region;
	ListHook in_queue; // one of the store's
	// The holds that no shard counts. It is read without the lock too.
	std::atomic<uint64_t> central_holds{0};
	bool ends_at_put = false;      // it is cached only while it is held
	bool exclusive = false;	       // it is held, exclusively
	bool used_exclusively = false; // since the last holds::take_use()
	bool was_cached = false;       // so that it counts as dead until it is released
	uint16_t hits = 0;	       // those that no shard counts

	// Policy's own.
	uint32_t pin_ns = 0,
		 miss_ns = 0; // what registering took, and what the rest of the miss did
	bool budgeted = false;
	bool referenced = false;
	uint8_t idle_sweeps = 0;
};

template <ListHook Registration::*hook>
using RegistrationList =
	boost::intrusive::list<Registration,
			       boost::intrusive::member_hook<Registration, ListHook, hook>,
			       boost::intrusive::constant_time_size<false>>;
using Queue = RegistrationList<&Registration::in_queue>;

// What a region is to the store: how it is found, and which queue its registrations are in.
enum class Memory : uint8_t {
	host,
	pool,	// a pool, or a piece of one
	device, // found by address, as host memory is
	dmabuf	// found by its inode, which stands in for the region's range
};

constexpr bool is_on_device(Memory memory)
{
	return memory == Memory::device || memory == Memory::dmabuf;
}

// A range of addresses, whose pages are under one watch. Guarded by the store's lock.
struct Region : IntervalNode {
	// A state only ever moves down this list, and only in Store::advance().
	enum class State : uint8_t {
		pending, // its first miss is watching and pinning
		valid,	 // no change has been reported since the watch began
		invalid	 // for good: it only waits for its registrations to be released
	};

	Region(Source &its_source, Memory its_memory) : memory(its_memory), source(its_source) {}

	size_t bytes() const { return range().pages().length(); }
	size_t host_bytes() const { return is_on_device(memory) ? 0 : bytes(); }
	bool in_pool() const { return memory == Memory::pool; }

	State state = State::pending;
	const Memory memory;
	uint32_t references = 0; // registrations that point here, cached or not
	Source &source;
	void *watch = nullptr;				   // the source's
	Exported *exported = nullptr;			   // freed with the watch
	RegistrationList<&Registration::in_region> cached; // those held exclusively come last
};

// What an MR belongs to. A copy stays good after its registration has gone.
struct Owner {
	static Owner of(const Registration &registration)
	{
		const Region &region = *registration.region;
		return {registration.pd, region.memory == Memory::dmabuf ? Range() : region.range(),
			region.in_pool(), &region.source};
	}

	const Pd *pd;
	Range range; // empty if it has no addresses
	bool in_pool;
	const Source *source;
};

// The MRs of a PD, of the pools in a range, or of a source. By default, all.
struct Selection {
	bool has(const Owner &owner) const
	{
		return (!pd || owner.pd == pd) && (!source || owner.source == source) &&
		       (!pool || (owner.in_pool && pool->contains(owner.range)));
	}
	bool has(const Registration &registration) const { return has(Owner::of(registration)); }

	const Pd *pd = nullptr;
	std::optional<Range> pool{};
	const Source *source = nullptr;
};

} // namespace vext::cache
