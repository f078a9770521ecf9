// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cache.hpp"

#include "util/explain.hpp"
#include "util/leak_roots.hpp"
#include "util/thread.hpp"

namespace vext::cache {

void *Cache::operator new(size_t size)
{
	auto memory = Mapping::wiped_on_fork(size);
	if (!memory)
		throw std::system_error(memory.error().code, std::generic_category());
	add_leak_root(Range::of(memory->addr(), size));
	return memory->release();
}

void Cache::operator delete(void *cache)
{
	remove_leak_root(Range::of(cache, sizeof(Cache)));
	munmap(cache, sizeof(Cache));
}

Result<std::unique_ptr<Cache>> Cache::create(const Options &options, Pressure &pressure)
{
	auto limits =
		choose_limits(options.attr, options.on_device() ? options.pd->context : nullptr);
	if (!limits)
		return limits.error();
	auto cache = std::make_unique<Cache>(options, *limits, pressure);
	if (const int error = cache->sources_.host.open(
		    cache->flags_ & VEXT_MR_CACHE_ORDERED_UNMAPS, limits->admission))
		return Error{error};
	if (limits->admission)
		for (const bool ends_at_put : {false, true})
			cache->reclaimer_.admission(ends_at_put)
				.turn_on(cache->sources_.host.delay());
	if (const int error = cache->add_sources_from_environment())
		return Error{error};
	cache->membership_.emplace(pressure, cache->reclaimer_, options.flushes_on_fork());
	cache->statistics_.log_start(cache->sources_.host.monitor_name(), limits->bytes.max,
				     limits->regions.max);
	return cache;
}

Cache::Cache(const Options &options, Limits limits, Pressure &pressure)
	: flags_(options.attr.flags), pds_(options.pd, options.on_device()),
	  statistics_(options.attr.name ? name_.data() : "(unnamed)"),
	  registrar_(options.registrar), budget_(limits, pressure.tally()),
	  reclaimer_(store_, sources_, registrar_, budget_, statistics_, pressure.releases()),
	  pressure_(pressure)
{
	if (options.attr.name)
		std::string_view(options.attr.name).copy(name_.data(), name_.size() - 1);
}

Cache::~Cache()
{
	membership_.reset();
	if (reaper_)
		reaper_->remove(client_);
	publisher_ = {}; // while the doorbell that it names is still there
}

bool Cache::attach(const std::shared_ptr<Reaper> &reaper)
{
	ibv_context *context = pds_.first().device;
	const char *device = context ? context->device->name : nullptr;
	Result<StatBell> &bell = reaper->stat_bell();
	auto publisher = bell ? Publisher::create(name_.data(), device, *bell) : bell.error();
	if (publisher)
		publisher_ = std::move(*publisher);
	else
		statistics_.log_unpublished(publisher.error().code);
	if (!publisher_ && !needs_reaper())
		return true;
	if (!reaper->add(client_))
		return false;
	reaper_ = reaper;
	const auto guard = store_.lock();
	reclaimer_.set_reaper(reaper_.get());
	return true;
}

bool Cache::answers_to(ibv_pd *pd, const char *name) const
{
	return name && std::string_view(name) == name_.data() && pd == pds_.first().pd;
}

bool Cache::agrees_with(const Options &options) const
{
	return options.attr.flags == flags_ && registrar_.uses(options.registrar);
}

Result<const vext_mr *> Cache::get(Request request, Handle *refused, Validity answer,
				   Probes &probes)
{
	if (!Range::checked(request.range().addr(), request.length))
		return Error{EINVAL};
	if (interrupted_a_lock()) {
		if (refused)
			reclaimer_.put_unseen(*refused);
		return Error{EDEADLK};
	}
	request.ends_at_put = ends_at_put(request);
	choose_shard();
	if (!(request.flags & VEXT_MR_LOOKUP))
		reclaimer_.reap_if_abandoned();
	std::optional<DeferSignals> defer_signals; // from the moment that it is no hit
	bool pools_failed = false;
	std::optional<Claim> claim;
	for (int round = 0;; round++) {
		if (refused)
			reclaimer_.put_unseen(*std::exchange(refused, nullptr));
		auto guard = store_.lock();
		reclaimer_.apply_changes();
		// A round fails only if a region changes during it, so few are ever needed.
		const bool unstable = answer == Validity::unknown || round >= 4;
		Handle *found = unstable ? nullptr : store_.hold_pooled(request);
		const auto piece = found || unstable || pools_failed ? std::nullopt
								     : pools_.piece_for(request);
		if (!found && !unstable && !piece && request.cacheable())
			found = store_.hold(request);
		if (!found && !(request.flags & VEXT_MR_LOOKUP) && !defer_signals)
			defer_signals.emplace();
		if (!found && sources_.devices.any() && !(request.flags & VEXT_MR_LOOKUP) &&
		    !(claim && sources_.devices.stands(*claim))) {
			guard.unlock();
			claim = sources_.devices.claim(request.range());
			continue;
		}
		if (!found) {
			const Refusal refusal =
				unstable ? Refusal(VEXT_MR_BYPASS_UNSTABLE) : Refusal();
			if (!claim)
				claim.emplace();
			auto made = miss(std::move(guard), request, piece, *claim, refusal, probes);
			// There may be room for the request, though not for the whole piece.
			pools_failed = piece && !made;
			if (!pools_failed)
				return made;
			continue;
		}
		guard.unlock();
		answer = check(*found, request.range(), probes);
		if (answer == Validity::current) {
			statistics_.count_hit();
			return &found->mr;
		}
		refused = found;
	}
}

Result<const vext_mr *> Cache::miss(Store::Guard guard, const Request &request,
				    const std::optional<Piece> &piece, const Claim &claim,
				    Refusal refusal, Probes &probes)
{
	const Pd *pd = pds_.find(request.pd);
	if (!pd)
		return Error{EINVAL};
	if (request.flags & VEXT_MR_LOOKUP)
		return Error{ENOENT};
	DeviceSource *device = claim.source.get();
	const DeviceSource *exporter = claim.has_start ? device : nullptr;
	if (piece) {
		auto made = run(std::move(guard), piece->plan(*pd), {sources_.pool, exporter}, {},
				probes);
		if (!made) {
			const auto again = store_.lock();
			pools_.note_failure(piece->range);
		}
		return made;
	}
	if (!device)
		return run(std::move(guard), {request, pd}, {sources_.host}, refusal, probes);

	// A source that is being removed may have no new region, but its claim still stands.
	const bool active = DeviceSources::is_active(*device),
		   keep = active && !claim.bounds.empty();
	Source &source = active ? static_cast<Source &>(*device) : sources_.host;
	return run(std::move(guard), {request, pd, Memory::device},
		   {source, exporter, keep ? claim.bounds : request.range()},
		   keep ? refusal : VEXT_MR_BYPASS_DEVICE_MEMORY, probes);
}

Result<const vext_mr *> Cache::run(Store::Guard guard, const Plan &plan, const Miss::Origin &origin,
				   Refusal refusal, Probes &probes)
{
	if (!plan.request.cacheable())
		refusal = VEXT_MR_BYPASS_ACCESS;
	Miss miss(parts(), std::move(guard), plan, origin);
	auto made = refusal ? miss.bypass(*refusal) : miss.run();
	if (!made)
		return made.error();
	if (const auto reason = miss.bypassed())
		statistics_.count_bypass(*reason, plan.request.range());
	else
		statistics_.count_miss();
	if (!miss.bypassed() && is_on_device(plan.memory))
		device_timer_.wind_up(origin.exporter);
	return &choose(**made, miss.twin(), probes).mr;
}

// Keeps a miss's twin if that is current, or else what the miss made, and puts the other.
Handle &Cache::choose(Handle &made, Handle *twin, Probes &probes)
{
	if (!twin)
		return made;
	const bool current = check(*twin, twin->peek_range(), probes) == Validity::current;
	reclaimer_.put_unseen(current ? made : *twin);
	return current ? *twin : made;
}

int Cache::flush()
{
	sources_.host.settle();
	return reclaimer_.flush();
}

vext_mr_cache_stats Cache::query()
{
	sources_.host.settle();
	auto guard = store_.lock();
	reclaimer_.apply_changes();
	vext_mr_cache_stats stats = statistics_.counts();
	stats.regions = store_.entry_count();
	stats.pds = pds_.count();
	stats.pools = pools_.count();
	stats.pool_bytes = store_.pooled_bytes();
	const Store::DeviceBytes on_device = store_.device_bytes();
	stats.device_bytes = on_device.all;
	stats.device_idle_bytes = on_device.idle;
	stats.dead_bytes = store_.dead_bytes();
	guard.unlock();

	stats.idle_bytes = store_.idle_bytes(sources_.pool);
	stats.pinned_bytes = registrar_.pinned_bytes();
	stats.dereg_failures = registrar_.failures();
	stats.max_bytes = budget_.limits().bytes.max;
	stats.max_regions = budget_.limits().regions.max;
	stats.max_device_idle_bytes = budget_.limits().device_idle_bytes;
	stats.monitor = sources_.host.monitor();
	stats.flags = flags_;
	return stats;
}

void Cache::ReaperClient::report()
{
	if (cache.publisher_)
		cache.publisher_.answer([this] { return cache.query(); });
}

bool Cache::has_holders()
{
	const auto guard = store_.lock();
	return store_.has_holders({});
}

int Cache::shut_down() noexcept
{
	device_timer_.stop();
	if (ibv_ext_log_enabled(IBV_EXT_LOG_INFO)) {
		query(); // so that the last changes are counted
		statistics_.log_summary();
	}
	const int error = flush();
	auto guard = store_.lock();
	const int pools_error = reclaimer_.release_all(guard, {nullptr, all_addresses});
	return never_busy(error ? error : pools_error);
}

} // namespace vext::cache
