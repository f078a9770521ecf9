// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reclaimer.hpp"

#include "clock.hpp"
#include "source/exported.hpp"
#include "util/thread.hpp"

namespace vext::cache {
namespace {

// For a region that has lost its last reference. Under no lock.
void end_watch(Region &region)
{
	if (region.watch)
		region.source.unwatch(region.watch);
}

} // namespace

// A region is destroyed only after its unwatch, and under the store's lock, so a cookie that is
// read under that lock still points to it.
void Reclaimer::read_changes()
{
	sources_.host.read_changes([this](void *cookie, vext_mr_invalidation_reason reason) {
		invalidate(*static_cast<Region *>(cookie), reason);
	});
	admission(false).note_delays(sources_.host.take_delays(), sources_.host.delay());
	admission(false).judge();
}

void Reclaimer::settle_account(const Registration &registration)
{
	Admission &account = admission(registration.ends_at_put);
	account.settle(registration);
	account.judge();
}

void Reclaimer::invalidate(Region &region, vext_mr_invalidation_reason reason)
{
	for (const Registration &each : region.cached)
		admission(each.ends_at_put).settle(each);
	statistics_.count_invalidations(reason, store_.invalidate(region));
}

void Reclaimer::apply_changes()
{
	if (!sources_.host.has_changes())
		return;
	read_changes();
	leave_dead_to_reaper();
}

bool Reclaimer::catch_up()
{
	if (interrupted_a_lock())
		return false;
	const auto guard = store_.lock();
	apply_changes();
	return true;
}

void Reclaimer::leave_dead_to_reaper()
{
	if (!store_.dead().empty() && !(reaper_ && reaper_->wake()))
		abandoned_ = true;
}

void Reclaimer::reap_if_abandoned()
{
	if (!abandoned_)
		return;
	const DeferSignals defer_signals;
	release_dead();
}

void Reclaimer::refund(Registration &registration, uint64_t bytes)
{
	if (std::exchange(registration.budgeted, false))
		budget_.refund(bytes);
}

int Reclaimer::release(Store::Guard &guard, Registration &registration, const vext_mr *mr)
{
	const Owner owner = Owner::of(registration);
	const Jobs::Job job(jobs_, owner);
	const uint64_t bytes = registration.region->bytes();
	const uint64_t charged = registration.region->host_bytes();
	Region &region = *registration.region;
	Region *emptied = store_.detach(registration);
	// The timer's reference must not keep device memory allocated.
	const bool last = emptied || (&region == examined_ && region.references == 1);
	const Exported *exported = last ? std::exchange(region.exported, nullptr) : nullptr;
	releases_.running_bytes += mr ? bytes : 0;

	guard.unlock();
	if (emptied)
		end_watch(*emptied);
	delete exported;
	const int error = mr ? deregister(owner, *mr) : 0;
	guard.lock();

	refund(registration, charged);
	if (emptied)
		store_.destroy(*emptied);
	store_.destroy(registration);
	// In this order: whoever sees that none is running also sees that this one has ended.
	releases_.ended += bool(mr);
	releases_.running_bytes -= mr ? bytes : 0;
	return error;
}

int Reclaimer::put(const vext_mr *mr, bool revoke)
{
	if (interrupted_a_lock())
		return EDEADLK;
	std::optional<DeferSignals> defer_signals; // it outlasts the lock
	auto guard = store_.lock();
	Handle *handle = store_.handle_of(mr);
	Registration *registration = handle ? store_.drop(*handle) : nullptr;
	if (!registration)
		return EINVAL;
	if (registration->is_cached() &&
	    (revoke || (registration->ends_at_put && !holds::seems_held(*registration)))) {
		settle_account(*registration);
		store_.retire(*registration);
		statistics_.count_invalidations(VEXT_MR_INVALIDATED_REVOKED, revoke);
	}
	if (registration->is_cached() || holds::seems_held(*registration))
		return revoke ? EINPROGRESS : 0;
	defer_signals.emplace();
	return release(guard, *registration, mr);
}

void Reclaimer::put_unseen(const Handle &handle)
{
	if (interrupted_a_lock())
		holds::try_drop_anywhere(handle);
	else
		remember(put(&handle.mr, false));
}

int Reclaimer::deregister(const Owner &owner, const vext_mr &mr) noexcept
{
	const int error = registrar_.dereg(*owner.pd, mr);
	if (error)
		int_call([&] {
			const auto guard = store_.lock();
			stuck_.push_back(stuck_places_.make(owner, mr, error));
			return 0;
		});
	return error;
}

void Reclaimer::remember(int error)
{
	int none = 0;
	if (error)
		unreported_.compare_exchange_strong(none, error);
}

void Reclaimer::discard(const Owner &owner, const vext_mr &mr) noexcept
{
	remember(deregister(owner, mr));
}

int Reclaimer::release_from_dead(Store::Guard &guard, Registration &dead)
{
	dead_taken_++;
	const int error = release(guard, dead, &dead.handle.mr);
	dead_released_++;
	return error;
}

// One at a time, so that the rest stay within reach of other threads while this one is held up.
bool Reclaimer::release_dead(Store::Guard &guard, bool on_reaper)
{
	// Not those that die meanwhile: other threads may retire as fast as we release.
	const size_t count = store_.dead().size();
	for (size_t i = 0; i < count && !store_.dead().empty(); i++) {
		Registration &dead = store_.dead().front();
		// A miss does not wait for the reaper, so it may have this room at once.
		if (on_reaper)
			refund(dead, dead.region->host_bytes());
		remember(release_from_dead(guard, dead));
	}
	return count;
}

Clock::time_point Reclaimer::reap()
{
	auto guard = store_.lock();
	// Even with no changes, as reading is what makes the channel's descriptor quiet again.
	read_changes();
	if (Clock::now() >= next_sweep_)
		sweep();
	release_dead(guard, true);
	return next_sweep_;
}

// Each region is kept by a reference while its source is asked, and not by a hold, which would make
// close fail. Nobody but remove_source waits for the answer, as a callback may want a lock that the
// caller has. Going once round the queue leaves its order as it was.
void Reclaimer::examine_devices(Store::Guard &guard)
{
	Queue &ring = store_.on_device();
	for (uint64_t left = store_.on_device_count(); left && !ring.empty(); left--) {
		Registration &next = ring.front();
		ring.pop_front();
		ring.push_back(next);
		Region &region = *next.region;
		if (&region.cached.front() != &next)
			continue;
		// A dma-buf cannot change, and a holder has not let go of it.
		if (region.memory == Memory::dmabuf && holds::seems_held(next))
			continue;
		DeviceSources::Use use;
		if (region.memory == Memory::device &&
		    !(use = sources_.devices.use(static_cast<DeviceSource &>(region.source))))
			continue;

		examined_ = &region;
		Store::add_reference(region);
		guard.unlock();
		const bool keep = region.source.is_worth_keeping(region.watch, region.range());
		guard.lock();
		examined_ = nullptr;
		if (!keep)
			invalidate(region, VEXT_MR_INVALIDATED_UNMAPPED);
		if (store_.drop_reference(region)) {
			guard.unlock();
			end_watch(region);
			guard.lock();
			store_.destroy(region);
		}
	}
}

bool Reclaimer::reap_devices()
{
	auto guard = store_.lock();
	examine_devices(guard);
	for (uint64_t idle = store_.device_bytes().idle;
	     idle > budget_.limits().device_idle_bytes;) {
		Registration *victim =
			choose_victim(store_.on_device(), store_.on_device_count(), UINT64_MAX);
		if (!victim)
			break;
		idle -= std::min<uint64_t>(idle, victim->bytes());
		evict(*victim);
	}
	release_dead(guard, true);
	return store_.on_device_count() || !store_.dead().empty();
}

// An empty cache is not swept, so that it uses no CPU.
void Reclaimer::sweep()
{
	evict_each(has_expired);
	next_sweep_ = store_.cached_count() + store_.on_device_count()
			      ? Clock::now() + *budget_.limits().idle / sweeps_per_lifetime
			      : Clock::time_point::max();
}

void Reclaimer::start_sweeps()
{
	if (!budget_.limits().idle || next_sweep_ != Clock::time_point::max())
		return;
	next_sweep_ = Clock::now();
	if (reaper_)
		reaper_->wake();
}

// The thread that is waited for may need an allocator's lock that the caller holds. So it gets a
// second, and another for each GiB that is being unpinned.
std::chrono::milliseconds Reclaimer::patience() const
{
	return std::chrono::milliseconds(1000 + (releases_.running_bytes >> 20));
}

int Reclaimer::error_of_stuck(Range pages) const
{
	for (const Stuck &each : stuck_)
		if (each.owner.range.overlaps(pages))
			return each.error;
	return 0;
}

int Reclaimer::invalidate(Range pages)
{
	auto guard = store_.lock();
	statistics_.count_invalidations(VEXT_MR_INVALIDATED_BY_CALL, store_.invalidate(pages));
	release_dead(guard);
	const bool ended =
		jobs_.wait_until(guard, patience(), jobs_.those_so_far_have_ended(pages));
	return ended ? error_of_stuck(pages) : ETIMEDOUT;
}

void Reclaimer::invalidate_host_memory(Store::Guard &guard)
{
	statistics_.count_invalidations(VEXT_MR_INVALIDATED_BY_CALL,
					store_.invalidate_host_memory());
	release_dead(guard);
}

void Reclaimer::invalidate(Region &region)
{
	if (interrupted_a_lock())
		return;
	const auto guard = store_.lock();
	invalidate(region, VEXT_MR_INVALIDATED_CHANGED);
	leave_dead_to_reaper();
}

bool Reclaimer::release_dead()
{
	auto guard = store_.lock();
	apply_changes();
	return release_dead(guard);
}

// Device memory frees none of the budget's bytes, but may free what the device is short of.
Registration *Reclaimer::choose_victim_for(Amount wanted, Amount freed, bool thoroughly)
{
	// Looking past every held registration would make each miss linear when most are held.
	const uint64_t max_held = thoroughly ? UINT64_MAX : 256;
	const bool device_helps = thoroughly || freed.regions < wanted.regions;
	const auto on_host = [&] {
		return choose_victim(store_.cached(), store_.cached_count(), max_held);
	};
	const auto on_device = [&] {
		return device_helps ? choose_victim(store_.on_device(), store_.on_device_count(),
						    max_held)
				    : nullptr;
	};
	const bool device_first = store_.on_device_count() > store_.cached_count() && !wanted.bytes;
	Registration *victim = device_first ? on_device() : on_host();
	return victim ? victim : device_first ? on_host() : on_device();
}

bool Reclaimer::evict(Amount wanted, bool thoroughly)
{
	auto guard = store_.lock();
	Amount freed;
	// Each is released at once. If it were left in the queue, the reaper might take it, and the
	// caller would evict more than it needs.
	for (; !freed.covers(wanted); freed.regions++) {
		Registration *victim = choose_victim_for(wanted, freed, thoroughly);
		if (!victim)
			break;
		freed.bytes += victim->bytes();
		settle_account(*victim);
		evict(*victim);
		if (!holds::seems_held(*victim))
			remember(release(guard, *victim, &victim->handle.mr));
	}
	return release_dead(guard) || freed;
}

void Reclaimer::evict(Registration &registration)
{
	store_.retire(registration);
	statistics_.count_eviction();
}

template <typename Wanted> void Reclaimer::evict_each(Wanted &&wanted)
{
	for (Queue *queue : {&store_.cached(), &store_.on_device()})
		for (auto next = queue->begin(); next != queue->end();)
			if (Registration &each = *next++; wanted(each))
				evict(each);
}

void Reclaimer::evict_idle()
{
	apply_changes();
	evict_each([](const Registration &each) { return !holds::seems_held(each); });
}

// Waits for what is dead or being released now, and not for what other threads add meanwhile.
bool Reclaimer::await_reaper(Store::Guard &guard)
{
	if (!store_.dead().empty() && !(reaper_ && reaper_->hurry()))
		release_dead(guard);
	for (const uint64_t last = dead_taken_ + store_.dead().size(); dead_released_ < last;)
		if (!jobs_.wait_until(guard, patience(), [this, before = dead_released_] {
			    return dead_released_ != before;
		    }))
			return false;
	return jobs_.wait_until(guard, patience(), jobs_.those_so_far_have_ended());
}

bool Reclaimer::flush_by_reaper()
{
	auto guard = store_.lock();
	evict_idle();
	return await_reaper(guard);
}

int Reclaimer::evict_by_reaper(Range pages)
{
	auto guard = store_.lock();
	store_.each_cached_in(pages, [this](Registration &each) {
		if (!each.region->in_pool() && !holds::seems_held(each))
			evict(each);
	});
	// They may also have died earlier, and be waiting for the reaper or in its hands.
	const bool waiting = std::any_of(
		store_.dead().begin(), store_.dead().end(),
		[&](const Registration &each) { return Owner::of(each).range.overlaps(pages); });
	const bool ended =
		(!waiting && jobs_.those_so_far_have_ended(pages)()) || await_reaper(guard);
	return ended ? error_of_stuck(pages) : ETIMEDOUT;
}

// Tries once more what has failed to deregister. Gives the first error.
int Reclaimer::retry_stuck(Store::Guard &guard, const Selection &which)
{
	const auto chosen = [&](const Stuck &each) { return which.has(each.owner); };
	int first_error = 0;
	for (auto left = std::count_if(stuck_.begin(), stuck_.end(), chosen); left--;) {
		const auto next = std::find_if(stuck_.begin(), stuck_.end(), chosen);
		if (next == stuck_.end())
			break;
		const Owner owner = next->owner;
		const vext_mr mr = next->mr;
		stuck_.erase_and_dispose(next,
					 [this](Stuck *gone) { stuck_places_.destroy(*gone); });

		const Jobs::Job job(jobs_, owner);
		guard.unlock();
		const int error = deregister(owner, mr);
		first_error = first_error ? first_error : error;
		guard.lock();
	}
	return first_error;
}

// Whoever fails to deregister one of them leaves it stuck, so that list has the outcome.
int Reclaimer::release_all(Store::Guard &guard, const Selection &which)
{
	store_.retire_all(which);
	const auto chosen = [&](const Registration &each) { return which.has(each); };
	for (Queue &dead = store_.dead();;) {
		const auto next = std::find_if(dead.begin(), dead.end(), chosen);
		if (next == dead.end())
			break;
		release_from_dead(guard, *next);
	}
	jobs_.wait_for(guard, which);
	retry_stuck(guard, which);
	jobs_.wait_for(guard, which);

	int error = 0;
	// The caller may now free the PD, so nobody may try its MRs again.
	stuck_.remove_and_dispose_if(
		[&](const Stuck &each) {
			if (which.has(each.owner))
				error = each.error;
			return which.pd && which.has(each.owner);
		},
		[this](Stuck *gone) { stuck_places_.destroy(*gone); });
	return error;
}

int Reclaimer::flush()
{
	auto guard = store_.lock();
	remember(retry_stuck(guard, {}));
	evict_idle();
	release_dead(guard);
	jobs_.wait(guard);
	return unreported_.exchange(0);
}

} // namespace vext::cache
