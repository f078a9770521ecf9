// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One of UCX's caches of host memory, kept true. docs/internals/adapters.md says how it works.
#pragma once

#include "process.hpp"
#include "util/per_process.hpp"

namespace vext::ucx {

class Cache {
public:
	// Has UCX create a cache that calls us back. If that cannot be done safely, it says so and
	// creates none, and UCX then registers for each transfer.
	static Status create(const void *caller, const void *params, const char *name, void *stats,
			     Rcache **created);
	void destroy();

	// Null unless it is a cache that we keep true.
	static Cache *of(const Rcache *rcache)
	{
		const Callbacks &early = reinterpret_cast<const EarlyParams *>(rcache)->callbacks;
		const Callbacks &late = reinterpret_cast<const LateParams *>(rcache)->callbacks;
		void *context = late.ops == &ops_    ? late.context
				: early.ops == &ops_ ? early.context
						     : nullptr;
		return static_cast<Cache *>(context);
	}

	// Null unless it is the page table of such a cache, and the look-up is a hit that libucp
	// has inlined, which get() does not see.
	static Cache *of_inlined_lookup(const void *page_table)
	{
		// Pairs with the release in enlist().
		const size_t used = current_get_ ? 0 : slots_used_.load(std::memory_order_acquire);
		for (size_t i = 0; i < used; i++)
			if (reinterpret_cast<uintptr_t>(page_table) -
				    slots_[i].rcache.load(std::memory_order_acquire) <
			    page_table_within)
				return slots_[i].cache.load(std::memory_order_relaxed);
		return nullptr;
	}

	Status get(void *addr, size_t length, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d);

	// Whether an inlined look-up may use the region that it has found. If not, libucp takes it
	// for a miss and calls get().
	bool may_use(const Region &region) const;

private:
	// We have UCX allocate this behind each region. It starts as zeroes.
	struct Trailer {
		Watcher::Record *record;
		bool gpu_memory;
	};

	// A call of get() that this thread is inside.
	struct Get {
		Watcher::Record *retired = nullptr;
		uint64_t told = 0;	 // the generation that UCX had been told of at its start
		bool registered = false; // it is a miss
	};

	struct Slot {
		std::atomic<Cache *> cache;
		std::atomic<uintptr_t> rcache;
	};

	Cache(const Library &library, adapter::UcxVersion version, const char *name);

	template <typename Params> Status wrap(Params params, const char *name, void *stats);
	Status get_once(Get &call, Range bytes, const std::array<uintptr_t, 4> &rest);
	bool enlist();
	bool inherited() const { return &process_ != PerProcess<Process>::peek(); }
	bool watches() const { return watcher_ && !inherited(); }
	void count(adapter::Figure figure) const;
	Trailer &trailer_of(const Region &region) const;
	bool is_gpu_memory(Range range, const void *arg) const;
	void before_pin(Region &region, const void *arg);
	void end_watch(Region &region);

	static Status mem_reg(void *self, Rcache *rcache, void *arg, Region *region,
			      uint16_t flags);
	static void mem_dereg(void *self, Rcache *rcache, Region *region);
	template <size_t index>
	static void forward(void *self, Rcache *rcache, void *a, void *b, void *c);

	static const Ops ops_;
	static inline std::array<Slot, 256> slots_{};
	static inline std::atomic<size_t> slots_used_{0};
	[[gnu::tls_model("initial-exec")]] static inline constinit thread_local Get *current_get_ =
		nullptr;

	const Library &library_;
	const adapter::UcxVersion version_;
	const bool is_ucps_;
	Process &process_;
	std::shared_ptr<Watcher> watcher_; // without one, host memory is used once
	Rcache *rcache_ = nullptr;
	Callbacks theirs_{};
	size_t trailer_offset_ = 0;
	Slot *slot_ = nullptr;
	// The generation whose changes this cache is known to have taken out of its page table.
	std::atomic<uint64_t> applied_{0};
};

} // namespace vext::ucx
