// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A cache's life, and how it follows the monitor's events.
#include "cache.hpp"

#include <cinttypes>

#include "registry.hpp"
#include "statistics.hpp"
#include "util/explain.hpp"

namespace vext::cache {

Result<std::unique_ptr<Cache>> Cache::create(Registry &registry, const Options &options)
{
	// A registrar's PD is only handed back to it: the device's limits need not be its limits.
	auto limits =
		choose_limits(options.attr, options.registrar.reg ? nullptr : options.pd->context);
	if (!limits)
		return limits.error();
	auto front = Mapping::wiped_on_fork(sizeof(vext_mr_cache));
	if (!front)
		return explain(front.error(), "cannot map memory for a cache");
	auto cache = std::make_unique<Cache>(registry, options, *limits, std::move(*front));
	if (const int error = cache->start())
		return Error{error};
	return cache;
}

Cache::Cache(Registry &registry, const Options &options, Limits limits, Mapping front)
	: registry_(registry),
	  name_(options.attr.name ? std::optional<std::string>(options.attr.name) : std::nullopt),
	  registrar_(options.pd, options.registrar), budget_(limits, registry.tally()),
	  front_memory_(std::move(front)), front_(*new (front_memory_.addr()) vext_mr_cache),
	  pool_(limits.regions.max), holders_(front_.holders, pool_), index_(front_.lookup, pool_),
	  clock_(holders_)
{
	stats_.flags = options.attr.flags;
	stats_.max_bytes = limits.bytes.max;
	stats_.max_regions = limits.regions.max;
}

Cache::~Cache() = default;

int Cache::start()
{
	notify_ = static_cast<const vext_mmu_notify_ops *>(
		ibv_get_ext_op(nullptr, VEXT_MMU_NOTIFY_OPS));
	if (!notify_)
		return errno;
	if (!IBV_EXT_HAS_OP(notify_, monitor_name))
		return explain({EOPNOTSUPP}, VEXT_MMU_NOTIFY_OPS " is too old").code;

	vext_mmu_channel_attr attr{sizeof(attr), 0};
	if (stats_.flags & VEXT_MR_CACHE_ORDERED_UNMAPS)
		attr.flags = VEXT_MMU_ORDERED_UNMAPS;
	channel_ = {notify_->create_channel(&attr), {notify_}};
	if (!channel_)
		return errno;

	stats_.monitor = channel_->monitor;
	front_.generation = channel_->generation;
	front_.channel = channel_.get();
	if (channel_->flags & VEXT_MMU_CHANNEL_NEEDS_SETTLE)
		front_.settle = notify_->settle;
	front_.cache = this;

	if (const int error = int_call([this] { return start_reaper(); })) {
		if (stats_.monitor != VEXT_MONITOR_NONE)
			return explain({error}, "cannot start the cache's thread").code;
		// With no monitor the thread only serves statistics.
		publisher_ = {};
		log_unpublished(label(), error);
	}
	ibv_ext_log(IBV_EXT_LOG_INFO,
		    "cache %s: monitor %s, at most %" PRIu64 " bytes in %" PRIu64 " regions",
		    label(), notify_->monitor_name(static_cast<vext_monitor>(stats_.monitor)),
		    stats_.max_bytes, stats_.max_regions);
	return 0;
}

int Cache::start_reaper()
{
	auto bell = Doorbell::create();
	if (!bell)
		return bell.error().code;

	// A registrar's PD need not be a real one.
	const char *device = registrar_.uses({})
				     ? ibv_get_device_name(registrar_.pd()->context->device)
				     : nullptr;
	if (auto publisher = Publisher::create(name_ ? name_->c_str() : nullptr, device))
		publisher_ = std::move(*publisher);
	else
		log_unpublished(label(), publisher.error().code);
	if (!publisher_ && stats_.monitor == VEXT_MONITOR_NONE)
		return 0;

	const auto reap = [this] {
		Guard guard(lock_);
		apply_events();
		collect(guard);
	};
	const auto report = [this] { publisher_.answer([this] { return query(); }); };
	reaper_.emplace(std::move(*bell), Reaper::Duty{channel_->fd, reap},
			Reaper::Duty{publisher_.doorbell(), report});
	return 0;
}

bool Cache::answers_to(ibv_pd *pd, const char *name) const
{
	return name && name_ == name && pd == registrar_.pd();
}

bool Cache::agrees_with(const Options &options) const
{
	return options.attr.flags == stats_.flags && registrar_.uses(options.registrar);
}

void Cache::apply_events()
{
	std::array<vext_mmu_event, 32> events;
	uint64_t generation = 0;
	for (size_t count = events.size(); count == events.size();) {
		if (notify_->read_events(channel_.get(), events.data(), sizeof(events[0]), &count,
					 &generation))
			std::abort(); // it fails only on bad arguments, and going on would be stale
		// An entry is reused only after its unwatch, and under our lock.
		for (size_t i = 0; i < count; i++)
			retire_changed(*reinterpret_cast<Entry *>(
					       static_cast<uintptr_t>(events[i].cookie)),
				       invalidation_reason(events[i].kind));
	}
	// Pairs with the acquire in up_to_date(): whoever sees this sees those entries closed.
	if (front_.seen.load(std::memory_order_relaxed) != generation)
		front_.seen.store(generation, std::memory_order_release);
}

// For the program's threads, which leave the deregistering to the reaper.
void Cache::catch_up()
{
	if (front_.up_to_date())
		return;
	apply_events();
	if (!retiring_.empty() && reaper_)
		reaper_->wake();
}

void Cache::retire_changed(Entry &entry, vext_mr_invalidation_reason reason)
{
	if (entry.state == Entry::State::pending) {
		entry.doomed = true;
	} else if (entry.state == Entry::State::cached) {
		retire(entry);
		count_invalidation(stats_, reason);
	}
}

bool Cache::is_current(const vext_mr *mr)
{
	if (!front_.try_settle())
		return false;
	// A held entry is not reused, so an open key is still this entry's.
	if (const Holder *me = front_.my_holder(); me && front_.up_to_date() && me->is_open(mr))
		return true;
	const Guard guard(lock_);
	catch_up();
	const Entry *entry = pool_.find(mr);
	return entry && entry->state == Entry::State::cached;
}

void Cache::invalidate(Range range)
{
	const Range pages = range.pages();
	Guard guard(lock_);
	for (Entry &entry : pending_)
		entry.doomed |= entry.range().overlaps(pages);
	while (Entry *entry = index_.any_overlapping(pages))
		retire_changed(*entry, VEXT_MR_INVALIDATED_BY_CALL);
	collect(guard);
}

vext_mr_cache_stats Cache::query()
{
	front_.try_settle();
	const Guard guard(lock_);
	catch_up();
	vext_mr_cache_stats stats = stats_;
	stats.hits += holders_.hits();
	stats.pinned_bytes = registrar_.pinned_bytes();
	stats.dereg_failures = registrar_.failures();
	for (const Entry &entry : clock_.entries())
		if (holders_.usage(entry).holds <= 0)
			stats.idle_bytes += entry.bytes();
	return stats;
}

} // namespace vext::cache
