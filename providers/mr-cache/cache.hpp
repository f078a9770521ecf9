// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The slow paths of a cache: all that needs its lock. docs/architecture.md has the protocols.
#pragma once

#include <optional>
#include <string>

#include "budget.hpp"
#include "clock.hpp"
#include "front.hpp"
#include "jobs.hpp"
#include "publisher.hpp"
#include "reaper.hpp"
#include "registrar.hpp"

namespace vext::cache {

class Registry;

// What open was asked for, checked and copied.
struct Options {
	ibv_pd *pd = nullptr;
	vext_mr_cache_attr attr{};
	vext_mr_registrar registrar{}; // all null for libibverbs
};

class Cache {
public:
	// cache.cpp: life and events

	static Result<std::unique_ptr<Cache>> create(Registry &registry, const Options &options);
	Cache(Registry &registry, const Options &options, Limits limits, Mapping front);
	~Cache();

	vext_mr_cache *front() { return &front_; }
	bool answers_to(ibv_pd *pd, const char *name) const;
	bool agrees_with(const Options &options) const;

	bool is_current(const vext_mr *mr);
	void invalidate(Range range);
	vext_mr_cache_stats query();

	// miss.cpp: gets that the hit path could not serve

	// settled: whether every change from before the call shows in the generation.
	Result<const vext_mr *> get(const Request &request, bool settled);

	// release.cpp: the way out for entries

	int put(const vext_mr *mr, bool revoke);
	int flush();
	bool has_holders();
	// Deregisters everything. Nobody holds or visits the cache any more.
	int shut_down() noexcept;

	// For any thread that needs room. Each says whether it may have made some.
	bool release_dead();
	bool evict(Amount wanted, bool thoroughly);
	const Budget &budget() const { return budget_; }
	uint64_t pinned_bytes() const { return registrar_.pinned_bytes(); }

private:
	class Miss;
	using Guard = std::unique_lock<std::mutex>;

	struct DestroyChannel {
		const vext_mmu_notify_ops *notify;
		void operator()(vext_mmu_channel *channel) const
		{
			notify->destroy_channel(channel);
		}
	};

	int start();
	int start_reaper();
	const char *label() const { return name_ ? name_->c_str() : "(unnamed)"; }

	// These need the lock. Those that are given it drop it for a while.
	void catch_up();
	void apply_events();
	void retire(Entry &entry);
	void retire_changed(Entry &entry, vext_mr_invalidation_reason reason);
	int32_t count_exactly(Entry &entry);
	bool collect(Guard &guard);
	int release(Guard &guard, Entry &entry, bool attended);

	Registry &registry_;
	const std::optional<std::string> name_;
	Registrar registrar_;
	Budget budget_;
	const Mapping front_memory_;
	vext_mr_cache &front_;
	const vext_mmu_notify_ops *notify_ = nullptr;
	std::unique_ptr<vext_mmu_channel, DestroyChannel> channel_;

	// Guards all below, and every Entry. It is held for no registrar callback, and no watch or
	// unwatch. The monitor's lock may be taken inside it, and it inside the registry's.
	std::mutex lock_;
	EntryPool pool_;
	Holders holders_;
	Index index_;
	Clock clock_;
	EntryList pending_;
	EntryList retiring_;
	Jobs jobs_;
	vext_mr_cache_stats stats_{}; // hits: only those under the lock

	Publisher publisher_;
	std::optional<Reaper> reaper_; // last: it runs on all of the above
};

} // namespace vext::cache
