// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One cache: it owns the parts and wires them together, and has the calls that take the lock.
#pragma once

#include <memory>
#include <optional>

#include "miss.hpp"
#include "policy/device_timer.hpp"
#include "pools.hpp"
#include "validity.hpp"

// What callers point to. A cache lives in memory that is wiped on fork, so a child finds this
// false.
struct vext_mr_cache {
	bool is_ours = true;
};

namespace vext::cache {

// What open was asked for, checked and copied.
struct Options {
	ibv_pd *pd = nullptr;
	vext_mr_cache_attr attr{};
	vext_mr_registrar registrar{}; // all null for libibverbs

	// A registrar's PD is only handed back to it, and need not be a real one.
	bool on_device() const { return !registrar.reg || attr.flags & VEXT_MR_CACHE_ON_DEVICE; }
	bool flushes_on_fork() const
	{
		return !registrar.reg || attr.flags & VEXT_MR_CACHE_FLUSH_ON_FORK;
	}
};

class Cache final : public vext_mr_cache {
public:
	static void *operator new(size_t size);
	static void operator delete(void *cache);

	// It has no reaper yet. A failure leaves its reason for ibv_ext_last_error().
	static Result<std::unique_ptr<Cache>> create(const Options &options, Pressure &pressure);
	Cache(const Options &options, Limits limits, Pressure &pressure);
	~Cache();

	// Has the reaper serve this cache. False if it has too many.
	bool attach(const std::shared_ptr<Reaper> &reaper);
	// With no monitor nothing is cached, and a reaper would only answer for statistics.
	bool needs_reaper() const { return sources_.host.monitor() != VEXT_MONITOR_NONE; }

	bool answers_to(ibv_pd *pd, const char *name) const;
	bool agrees_with(const Options &options) const;

	// For the hit path.
	const Store &store() const { return store_; }
	Statistics &statistics() { return statistics_; }
	bool keeps_keys() const { return flags_ & VEXT_MR_CACHE_KEEP_KEYS; }
	// Whether the key is to end at its last put. Such a get takes the lock.
	bool ends_at_put(const Request &request) const { return request.exact() && !keeps_keys(); }

	// Whether the caller's pointer, to anything that is mapped, is a handle that is cached
	// here.
	[[gnu::always_inline]] bool has_cached(const vext_mr *mr) const
	{
		// An aligned pointer has the rest of its cache line behind it.
		if (!mr || reinterpret_cast<uintptr_t>(mr) % alignof(Handle)) [[unlikely]]
			return false;
		return sources_.includes(reinterpret_cast<const Handle *>(mr)->cached_by());
	}

	[[gnu::always_inline]] Validity check(const Handle &handle, Range bytes, Probes &probes)
	{
		return check_validity(handle, bytes, sources_.host, reclaimer_, probes);
	}
	[[gnu::always_inline]] bool is_plainly_current(const Handle &handle) const
	{
		return cache::is_plainly_current(handle, sources_.host);
	}

	// Serves a get that found nothing without the lock. If it found something that failed the
	// check, it passes that on, still held, with the check's answer.
	Result<const vext_mr *> get(Request request, Handle *refused, Validity answer,
				    Probes &probes);
	int put(const vext_mr *mr, bool revoke) { return reclaimer_.put(mr, revoke); }
	void put_unseen(const Handle &handle) { reclaimer_.put_unseen(handle); }

	// These four are in pds_and_pools.cpp.
	Result<uint32_t> add_pd(ibv_pd *pd);
	int remove_pd(uint32_t index);
	Result<uint64_t> add_pool(Range range, uint32_t access);
	int remove_pool(uint64_t id);

	// These four are in device_memory.cpp. The first leaves a reason for ibv_ext_last_error().
	int add_sources_from_environment();
	int add_source(const vext_mr_source *source);
	int remove_source(const char *name);
	Result<const vext_mr *> get_dmabuf(Request request, Dmabuf place);

	int invalidate(Range range) { return reclaimer_.invalidate(range.pages()); }
	int evict(Range range) { return reclaimer_.evict_by_reaper(range.pages()); }
	int flush();
	vext_mr_cache_stats query();

	bool has_holders();
	// Deregisters everything. Nobody holds anything any more.
	int shut_down() noexcept;

private:
	using Claim = DeviceSources::Claim;
	using Refusal = std::optional<vext_mr_bypass_reason>;

	Result<const vext_mr *> miss(Store::Guard guard, const Request &request,
				     const std::optional<Piece> &piece, const Claim &claim,
				     Refusal refusal, Probes &probes);
	Result<const vext_mr *> run(Store::Guard guard, const Plan &plan,
				    const Miss::Origin &origin, Refusal refusal, Probes &probes);
	Miss::Parts parts() { return {store_, registrar_, budget_, reclaimer_, pressure_}; }
	Handle &choose(Handle &made, Handle *twin, Probes &probes);
	int register_pool(Range range, uint64_t id, uint32_t pd_index);

	struct ReaperClient final : Reaper::Client {
		explicit ReaperClient(Cache &its_cache) : cache(its_cache) {}
		int event_fd() const override { return cache.sources_.host.fd(); }
		Clock::time_point reap() override { return cache.reclaimer_.reap(); }
		void report() override;
		Cache &cache;
	};

	const uint32_t flags_;
	Store store_;
	Pds pds_;
	Pools pools_;
	alignas(64) Sources sources_;
	std::array<char, VEXT_MR_CACHE_NAME_MAX> name_{}; // empty for a private cache
	Statistics statistics_;
	Registrar registrar_;
	Budget budget_;
	Reclaimer reclaimer_;
	DeviceTimer device_timer_{reclaimer_};
	Publisher publisher_;
	ReaperClient client_{*this};
	std::shared_ptr<Reaper> reaper_;
	Pressure &pressure_;
	// Last, as other threads reach the rest through it.
	std::optional<Pressure::Member> membership_;
};

// For a call that has ended something, when EBUSY would say that it is still there.
inline int never_busy(int error)
{
	return error == EBUSY ? EIO : error;
}

} // namespace vext::cache
