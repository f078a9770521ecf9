// What the store keeps: regions, and the handle of each.
#pragma once

#include <pthread.h>

#include <atomic>
#include <compare>

#include <boost/intrusive/list.hpp>

#include "source/source.hpp"
#include "util/interval_set.hpp"

namespace vext::cache {

struct Pd;

// The part of a region that callers see and that a hit reads: one cache line, which hits do not
// write. It stays mapped until the cache closes, so following an outdated hint to it is harmless.
struct alignas(64) Handle {
	// First, as callers get its address. It changes only while nobody holds it.
	vext_mr mr;
	// 0 unless it is cached. Then it has the Check in its lowest bits, and above them what
	// Store::has_cached() knows it by.
	std::atomic<uintptr_t> stamp;
	// A bit for each shard that may be counting its holds. See holds.hpp.
	std::atomic<uint32_t> shards;
	// What tag_of() gives, and perhaps the flag below. It changes only while nobody holds it.
	std::atomic<uint32_t> tag;

	static constexpr uint32_t max_pd = (1U << 29) - 1;
	static constexpr uint32_t tag_of(uint32_t pd, KeySpace space)
	{
		return pd | static_cast<uint32_t>(space) << 29;
	}
	// It serves local requests whatever its other rights are, as a pool's own MR does.
	static constexpr uint32_t serves_local = 1U << 31;
	static constexpr uintptr_t check_bits = 3;

	// Check::not_cached unless it is. This pairs with the release in Store::finish(). A 0 that
	// Store::retire() has stored is seen because of the acquire in Reports::any().
	Check check() const { return Check(stamp.load(std::memory_order_acquire) & check_bits); }

	// For a thread that does not hold it. What it reads may be torn or another region's.
	Range peek_range() const
	{
		return Range::of(__atomic_load_n(&mr.addr, __ATOMIC_RELAXED),
				 __atomic_load_n(&mr.length, __ATOMIC_RELAXED));
	}
	uint32_t peek_access() const { return __atomic_load_n(&mr.access, __ATOMIC_RELAXED); }
	uint32_t peek_tag() const { return tag.load(std::memory_order_relaxed); }
};

using ListHook = boost::intrusive::list_member_hook<
	boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

// All but its key that decides which requests a region may serve.
struct Kind {
	uint32_t pd = 0;
	uint32_t access = 0;
	KeySpace space = KeySpace::addresses;
	bool ends_at_put = false; // it is cached only while it is held
	bool widens = false;	  // it may be merged with others of its kind

	auto operator<=>(const Kind &) const = default;
};

// Misses that have each gone on upwards from the last one's region.
struct Walk {
	uintptr_t start = 0;
	uint8_t steps = 0;
};

// One MR, and its watch. Its range is its key, of which the MR may cover less. Guarded by the
// store's lock.
struct Region : IntervalNode {
	// docs/internals/architecture.md has the ways between them.
	enum class State : uint8_t {
		pending,   // its miss is watching and pinning
		cached,	   // a get can find it
		retired,   // no get can find it, but a miss or a caller has it
		dead,	   // nobody has it, and it waits to be released
		releasing, // a thread is ending its watch and its MR
		stuck,	   // its MR has failed to deregister
		free
	};

	explicit Region(Handle &its_handle) : handle(its_handle) {}

	bool is_cached() const { return state == State::cached; }
	// Of its MR, if it has one.
	size_t bytes() const { return has_mr ? handle.peek_range().pages().length() : 0; }
	void count_hits(uint64_t more)
	{
		hits = static_cast<uint16_t>(std::min<uint64_t>(hits + more, UINT16_MAX));
	}

	State state = State::free;
	Account account = Account::none;
	bool has_mr = false;
	bool is_set_aside = false; // see Bins
	bool was_cached = false;   // so that it counts as dead until it is released
	Kind kind;
	Handle &handle;
	const Pd *pd = nullptr;
	const Source *source = nullptr; // if it can be removed. It is only ever compared
	std::shared_ptr<Watch> watch;	// its holders read this without the lock
	void *token = nullptr;
	std::shared_ptr<const Export> exported;
	ListHook in_queue, in_polled; // see Store

	// The holds that no shard counts. It is read without the lock too.
	std::atomic<uint64_t> central_holds{0};
	bool exclusive = false;	       // it is held, exclusively
	bool used_exclusively = false; // since the last holds::take_use()
	uint16_t hits = 0;	       // those that no shard counts

	// Policy's own.
	bool budgeted = false, referenced = false;
	uint8_t idle_sweeps = 0;
	Walk walk;
	uint32_t pin_ns = 0;  // what registering took
	uint32_t miss_ns = 0; // what the rest of the miss took
	int error = 0;	      // why it is stuck
	uint64_t turn = 0;    // rises in the order in which regions change their state
	pthread_t releaser{};
};

template <ListHook Region::*hook>
using RegionList =
	boost::intrusive::list<Region, boost::intrusive::member_hook<Region, ListHook, hook>,
			       boost::intrusive::constant_time_size<false>>;
using Queue = RegionList<&Region::in_queue>;

// Some regions. By default, all.
struct Selection {
	// Those at these addresses, in pools or not.
	static Selection at(Range range) { return {.range = range, .last_space = KeySpace::pools}; }
	static Selection in(KeySpace space, Range range = all_addresses)
	{
		return {.range = range, .first_space = space, .last_space = space};
	}

	bool has(const Kind &kind) const
	{
		return (!pd || kind.pd == pd) && kind.space >= first_space &&
		       kind.space <= last_space;
	}
	bool has(const Region &region) const
	{
		return has(region.kind) && (!source || region.source == source) &&
		       region.range().overlaps(range);
	}

	std::optional<uint32_t> pd{};
	const Source *source = nullptr;
	Range range = all_addresses;
	KeySpace first_space = KeySpace::addresses, last_space = KeySpace::files;
};

} // namespace vext::cache
