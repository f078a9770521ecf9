#include "cache.hpp"

#include "source/dmabuf.hpp"
#include "util/explain.hpp"
#include "util/leak_roots.hpp"
#include "validity.hpp"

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

Cache::Cache(const Options &options, Pressure &pressure)
	: flags_(options.attr.flags), on_device_(options.on_device()), parts_(options, pressure),
	  name_(options.attr.name ? options.attr.name : "")
{
}

Result<std::unique_ptr<Cache>>
Cache::create(const Options &options, Pressure &pressure,
	      const std::function<std::shared_ptr<Worker>()> &get_worker)
{
	auto cache = std::make_unique<Cache>(options, pressure);
	Parts &parts = cache->parts_;
	if (const int error = parts.reports.open(cache->flags_ & VEXT_MR_CACHE_ORDERED_UNMAPS,
						 parts.admissions[0].is_on()))
		return Error{error};
	if (const int error = parts.sources.open())
		return Error{error};

	// With no monitor little is cached, and the cache can do without a thread.
	std::shared_ptr<Worker> worker;
	int error = int_call([&] { return worker = get_worker(), 0; });
	if (error && parts.reports.monitor() != VEXT_MONITOR_NONE)
		return explain({error}, "cannot start the cache's thread");
	if (worker) {
		parts.reaper.start(worker);
		const ibv_context *context = parts.first_pd.device;
		error = cache->publisher_.open(options.attr.name, context && context->device
									  ? context->device->name
									  : nullptr);
	}
	if (error)
		parts.statistics.log_unpublished(error);
	else
		cache->answerer_.start(worker);

	cache->membership_.emplace(pressure, parts.evictor, parts.registrar,
				   options.flushes_on_fork());
	parts.statistics.log_start(parts.reports.ops().monitor_name(parts.monitor()),
				   describe(parts.budget.limits()));
	return cache;
}

bool Cache::answers_to(const Options &options) const
{
	return options.attr.name && options.attr.name == name_ && options.pd == parts_.first_pd.pd;
}

bool Cache::agrees_with(const Options &options) const
{
	return options.attr.flags == flags_ && parts_.registrar.uses(options.registrar);
}

Result<const vext_mr *> Cache::get(Request request, Validity answer, Probes &probes, Source *named)
{
	request.ends_at_put = ends_at_put(request);
	choose_shard();
	bool asks_pools = request.may_be_wider();
	for (int round = 0;; round++) {
		auto guard = parts_.store.lock();
		parts_.invalidator.catch_up();
		if (!parts_.pds.contains(request.pd))
			return Error{EINVAL};
		// A round fails only if a region changes during it, so few are ever needed.
		const bool unstable = answer == Validity::unknown || round >= 4;
		const Pool *pool = asks_pools && !unstable ? pools_.at(request.range()) : nullptr;
		const auto piece = pool ? pool->piece_for(request) : std::nullopt;
		Handle *found = pool ? parts_.store.hold(request.for_pool()) : nullptr;
		if (!found && !piece && !unstable && request.cacheable())
			found = parts_.store.hold(request, named);
		guard.unlock();

		if (!found && request.flags & VEXT_MR_LOOKUP)
			return Error{ENOENT};
		if (!found) {
			const DeferSignals defer_signals;
			auto made = piece ? register_piece(*piece, request.pd)
					  : register_afresh(request, named, unstable);
			// There may be room for the request, though not for the whole piece.
			if (!made && piece) {
				guard.lock();
				if (Pool *still = pools_.find(piece->pool))
					still->has_failed = true;
				guard.unlock();
				asks_pools = false;
				continue;
			}
			if (!made)
				return made.error();
			found = made->handle;
			if (!made->is_anothers) {
				parts_.statistics.count_miss(made->bypassed, request.range());
				return &found->mr;
			}
		}
		answer = validate(parts_, *found, request.range(), request.access, probes);
		if (answer == Validity::current) {
			parts_.statistics.count_hit();
			return &found->mr;
		}
		put_unseen(*found);
	}
}

Result<Made> Cache::register_afresh(const Request &request, Source *named, bool unstable)
{
	if (!parts_.reaper.has_worker())
		parts_.evictor.release_dead();
	Claim claim = named ? parts_.sources.claim_of(*named, request.range())
			    : parts_.sources.claim(request.range());
	if (unstable && !claim.refusal)
		claim.refusal = VEXT_MR_BYPASS_UNSTABLE;
	return miss(parts_, {request, std::move(claim)});
}

Result<const vext_mr *> Cache::get_dmabuf(Request request, Dmabuf place)
{
	if (!parts_.registrar.takes_dmabufs())
		return Error{EOPNOTSUPP};
	const auto file = FileIdentity::inode_of(place.fd);
	if (!file)
		return last_error();
	DmabufSource source(place, request.addr, *file);
	request.space = source.terms.space;
	Probes probes;
	return get(request, Validity::changed, probes, &source);
}

int Cache::put(const vext_mr *mr, bool revoke)
{
	if (interrupted_a_lock())
		return EDEADLK;
	std::optional<DeferSignals> defer_signals; // it outlasts the lock
	auto guard = parts_.store.lock();
	Region *region = parts_.store.drop(mr);
	if (!region)
		return EINVAL;
	if (region->is_cached() &&
	    (revoke || (region->kind.ends_at_put && !holds::seems_held(*region)))) {
		parts_.store.retire(*region);
		parts_.statistics.count_invalidations(VEXT_MR_INVALIDATED_REVOKED, revoke);
	}
	if (region->is_cached() || holds::seems_held(*region))
		return revoke ? EINPROGRESS : 0;
	defer_signals.emplace();
	return parts_.releaser.release(guard, *region);
}

void Cache::put_unseen(const Handle &handle)
{
	if (interrupted_a_lock())
		holds::try_drop_anywhere(handle);
	else
		parts_.releaser.remember(put(&handle.mr, false));
}

int Cache::add_source(const vext_mr_source *source)
{
	parts_.start_poller();
	if (const int error = parts_.sources.add(source))
		return error;
	// Another source may have claimed its memory, and hits there would never ask it.
	auto guard = parts_.store.lock();
	parts_.statistics.count_invalidations(
		VEXT_MR_INVALIDATED_BY_CALL,
		parts_.store.retire(Selection::in(KeySpace::addresses)));
	parts_.releaser.release_dead(guard);
	return 0;
}

int Cache::remove_source(const char *name)
{
	if (!name)
		return EINVAL;
	auto guard = parts_.store.lock();
	auto source = parts_.sources.withdraw(name, [this](const Source &its) {
		return parts_.store.has_holders({.source = &its});
	});
	if (!source)
		return source.error().code;
	parts_.store.retire({.source = source->get()});
	const int error = parts_.releaser.release_all(guard, {.source = source->get()});
	guard.unlock();
	DeviceSource::wait_until_unused(std::move(*source));
	return never_busy(error);
}

int Cache::invalidate(Range range)
{
	const Selection there = Selection::at(range.pages());
	auto guard = parts_.store.lock();
	parts_.statistics.count_invalidations(VEXT_MR_INVALIDATED_BY_CALL,
					      parts_.store.retire(there));
	return parts_.releaser.finish(guard, there, false);
}

int Cache::flush()
{
	parts_.reports.settle();
	auto guard = parts_.store.lock();
	parts_.evictor.evict_idle({});
	return parts_.releaser.flush(guard);
}

vext_mr_cache_stats Cache::query()
{
	Store &store = parts_.store;
	parts_.reports.settle();
	auto guard = store.lock();
	parts_.invalidator.catch_up();
	vext_mr_cache_stats stats = parts_.statistics.counts();
	for (const Account account : {Account::pinned_bytes, Account::idle_bytes, Account::none})
		stats.regions += store.shelf(account).count;
	stats.pds = parts_.pds.size();
	stats.pools = pools_.by_id.size();
	stats.pool_bytes = store.shelf(Account::none).bytes;
	stats.device_bytes = store.shelf(Account::idle_bytes).bytes;
	stats.dead_bytes = store.dead_bytes();
	guard.unlock();

	const auto idle = store.idle_bytes();
	stats.device_idle_bytes = idle[size_t(Account::idle_bytes)];
	stats.idle_bytes = idle[size_t(Account::pinned_bytes)] + stats.device_idle_bytes;
	stats.pinned_bytes = parts_.registrar.pinned_bytes();
	stats.dereg_failures = parts_.registrar.failures();
	const Limits &limits = parts_.budget.limits();
	stats.max_bytes = limits.bytes.max;
	stats.memlock_limit = limits.bytes_from_memlock ? 2 * limits.bytes.max : 0;
	stats.max_regions = limits.regions.max;
	stats.max_device_idle_bytes = limits.device_idle_bytes;
	stats.monitor = parts_.monitor();
	stats.flags = flags_;
	return stats;
}

bool Cache::has_holders()
{
	const auto guard = parts_.store.lock();
	return parts_.store.has_holders({});
}

int Cache::shut_down() noexcept
{
	parts_.poller.stop();
	if (ibv_ext_log_enabled(IBV_EXT_LOG_INFO)) {
		query(); // so that the last changes are counted
		parts_.statistics.log_summary();
	}
	const int error = flush();
	auto guard = parts_.store.lock();
	const int pools_error = release_pools(guard, Selection::in(KeySpace::pools));
	return never_busy(error ? error : pools_error);
}

} // namespace vext::cache
