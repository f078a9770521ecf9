// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "miss.hpp"

#include <thread>

#include "util/fork_tracking.hpp"
#include "util/shortage.hpp"

namespace vext::cache {
namespace {

// What to register: all of the pages that are pinned anyway, where that widens no right.
Range range_to_register(const Plan &plan, const Store &store)
{
	const Request &request = plan.request;
	if (plan.memory == Memory::pool || plan.memory == Memory::dmabuf)
		return request.range();
	const bool tight =
		request.flags & VEXT_MR_TIGHT && !store.has_other_bytes_around(request.range());
	return request.exact() || tight ? request.range() : request.range().pages();
}

uint32_t saturated(Nanoseconds time)
{
	return static_cast<uint32_t>(std::min<Nanoseconds::rep>(time.count(), UINT32_MAX));
}

} // namespace

Miss::Miss(const Parts &parts, Store::Guard guard, const Plan &plan, const Origin &origin)
	: parts_(parts), plan_(plan), origin_(origin),
	  range_(range_to_register(plan, parts.store).intersection(origin.bounds))
{
	begin();
	Admission &admission = parts.reclaimer.admission(plan.request.ends_at_put);
	const size_t bytes = range_.pages().length();
	admitted_ = joins_ || plan.memory != Memory::host || admission.admits(bytes);
	timed_ = admitted_ || admission.wants_sample(bytes);
	guard.unlock();
	start_ = now();
}

// Needs the store's lock.
void Miss::begin()
{
	const Range key = origin_.buffer ? key_of_dmabuf(origin_.buffer->inode) : range_;
	registration_ = &parts_.store.begin(plan_, key, origin_.source);
	region_ = registration_->region;
	regions_export_ = region_->exported;
	joins_ = region_->state == Region::State::valid;
}

Miss::~Miss()
{
	if (!registration_)
		return;
	auto guard = parts_.store.lock();
	parts_.reclaimer.release(guard, *registration_, nullptr);
}

Result<Handle *> Miss::run()
{
	if (!admitted_)
		return bypass(VEXT_MR_BYPASS_ADMISSION);
	for (; joins_; begin_again())
		if (region_is_current())
			return join();

	const Source::Watched watched = watch_and_pin();
	if (watched.watch)
		return publish(*static_cast<vext_mr *>(watched.pin), watched.watch);
	if (failure_)
		return Error{failure_};
	return bypass(no_room_ ? VEXT_MR_BYPASS_LIMIT
			       : watched.refusal.value_or(VEXT_MR_BYPASS_RESOURCES));
}

// The new registration comes first, and keeps the PD in use.
void Miss::begin_again()
{
	auto guard = parts_.store.lock();
	Registration &refused = *registration_;
	begin();
	parts_.reclaimer.release(guard, refused, nullptr);
}

// For a source that only examines. If the region has changed, this invalidates it.
bool Miss::region_is_current()
{
	Source &source = region_->source;
	if (source.check() != Source::Check::watch ||
	    source.confirm(region_->watch, region_->range()) == Validity::current)
		return true;
	parts_.reclaimer.invalidate(*region_);
	return false;
}

// The region's watch began before this pin, and so stands for it too. A source that only examines
// could find the old pages back in place at a later hit, when we have pinned others. So it is asked
// on both sides of the pin.
Result<Handle *> Miss::join()
{
	// Only now is its export known to be of the memory that is there.
	exported_ = regions_export_;
	vext_mr made{};
	if (pin(made))
		return failure_ ? Error{failure_} : bypass(VEXT_MR_BYPASS_LIMIT);
	region_is_current();
	return publish(made, nullptr);
}

Source::Watched Miss::watch_and_pin()
{
	const vext_mmu_pinner pinner{
		sizeof(pinner),
		[](void *self, void **made) {
			auto &miss = *static_cast<Miss *>(self);
			vext_mr &place = miss.pins_[miss.pins_made_ % miss.pins_.size()];
			*made = &place;
			return miss.pin(place);
		},
		[](void *self, void *made) {
			auto &miss = *static_cast<Miss *>(self);
			miss.pins_held_--;
			miss.parts_.reclaimer.discard(Owner::of(*miss.registration_),
						      *static_cast<vext_mr *>(made));
		},
		this};
	if (origin_.buffer)
		return DmabufSource::watch_buffer(*origin_.buffer, pinner);
	return region_->source.watch(plan_.memory == Memory::device ? range_ : range_.pages(),
				     region_, pinner);
}

// 0 or an errno value. It sets failure_ if the registration failed, and no_room_ if it was not
// tried.
int Miss::pin(vext_mr &made) noexcept
{
	// Only now is it known that the range can be cached, and so is worth evicting for.
	no_room_ = !plan_.in_pool() && !charge();
	if (no_room_)
		return ENOSPC;
	// If a second pin does not fit beside the first, the source drops the first: evict nothing.
	auto fresh =
		pins_held_ || !plan_.evicts ? register_once(range_) : register_evicting(range_);
	failure_ = fresh.error().code;
	if (fresh) {
		made = *fresh;
		pins_made_++;
		pins_held_++;
	}
	return failure_;
}

bool Miss::charge() noexcept
{
	bool &charged = registration_->budgeted;
	if (!parts_.budget.can_ever_fit(region_->host_bytes()))
		return false;
	// Other threads may take the room that we make, so there is a limit to the tries. They may
	// also have made room when we could make none, so that is followed by one more.
	bool made_room = true;
	for (int tries = 0; !charged && tries < 8; tries++) {
		const Amount lacking = parts_.budget.charge(region_->host_bytes());
		charged = !lacking;
		if (charged || !made_room)
			break;
		made_room = parts_.pressure.make_room(parts_.reclaimer, lacking, tries == 0);
	}
	return charged;
}

Result<Dmabuf> Miss::exported_at(uintptr_t address)
{
	if (!origin_.exporter || !parts_.registrar.takes_dmabufs())
		return Error{EOPNOTSUPP};
	if (const Dmabuf known = exported_ ? exported_->at(address) : Dmabuf(); known.fd >= 0)
		return known;
	auto made = Exported::make(*origin_.exporter, range_);
	if (!made)
		return made.error();
	own_export_ = std::move(*made);
	exported_ = own_export_.get();
	return exported_->at(address);
}

// Device memory goes by dma-buf where the source and the device can, and otherwise by address.
Result<vext_mr> Miss::register_range(Range range)
{
	auto dmabuf =
		origin_.buffer ? Result<Dmabuf>(origin_.buffer->place) : exported_at(range.start);
	Error refusal = dmabuf.error();
	if (dmabuf) {
		by_address_ = false;
		auto made = parts_.registrar.reg(*plan_.pd, range, request_.access, &*dmabuf);
		if (made || origin_.buffer)
			return made;
		refusal = made.error();
	}
	by_address_ = true;
	auto made = parts_.registrar.reg(*plan_.pd, range, request_.access);
	return made || !is_plain_shortage(refusal.code) ? made : refusal;
}

// Rounding to pages can take a range past the largest that the device registers, and devices differ
// in the error that they then give. So the caller's own bytes are tried before anything is
// concluded.
Result<vext_mr> Miss::register_once(Range range)
{
	const Clock::time_point start = now();
	auto made = register_range(range);
	if (!made && range != request_.range())
		made = register_range(request_.range());
	last_pin_ = now() - start;
	registering_ += last_pin_;
	return made;
}

bool Miss::is_shortage(Error error) const
{
	// The rest would look at the memory, and an iova is no address.
	if (origin_.buffer)
		return is_plain_shortage(error.code);
	// Memlock may not bind a registrar, if the caller has set a higher limit.
	const uint64_t bytes = is_on_device(plan_.memory) ? 0 : request_.range().pages().length();
	if (error.code == ENOMEM && (plan_.pd->device || !parts_.budget.can_ever_fit(bytes)) &&
	    exceeds_memlock(bytes))
		return false;
	return vext::is_shortage(error.code, plan_.pd->device, request_.range(), request_.access);
}

// On a shortage it evicts more and more, from every cache, until nothing is left.
Result<vext_mr> Miss::register_evicting(Range range)
{
	// Another thread's release may be about to free what we lack. That thread may also be
	// waiting for an allocator's lock that ours holds. So we do not wait for it to finish, but
	// try again every millisecond: for a second, and for one more with each GiB that is being
	// unpinned.
	uint64_t pauses = 0;
	int evictions = 0;

	const Releases &releases = parts_.pressure.releases();
	Amount wanted{range_.pages().length(), 1};
	for (int retries_left = 64;;) {
		const uint64_t ended = releases.ended;
		auto made = register_once(range);
		if (made || !is_shortage(made.error()) || !retries_left)
			return made;
		if (parts_.pressure.relieve_shortage(wanted, evictions == 0)) {
			if (evictions++ && wanted.bytes < UINT64_MAX / 2)
				wanted = {2 * wanted.bytes, 2 * wanted.regions};
			retries_left--;
		} else if (const uint64_t bytes = releases.running_bytes;
			   bytes && pauses++ < 1000 + (bytes >> 20)) {
			std::this_thread::sleep_for(std::chrono::milliseconds(1));
		} else if (releases.ended != ended) {
			retries_left--;
		} else {
			return made;
		}
	}
}

Result<Handle *> Miss::bypass(vext_mr_bypass_reason reason)
{
	parts_.reclaimer.refund(*registration_, region_->host_bytes());
	// An export so far may be of memory that has been replaced since.
	exported_ = nullptr;
	own_export_.reset();
	// No eviction can help a range with a hole, and a huge one fails for its size first.
	const bool hole = reason == VEXT_MR_BYPASS_UNMAPPED;
	auto made = hole ? register_once(request_.range()) : register_evicting(request_.range());
	if (!made)
		return hole && is_shortage(made.error()) ? Error{EFAULT} : made.error();

	const auto guard = parts_.store.lock();
	Registration &registration = *std::exchange(registration_, nullptr);
	parts_.store.finish(registration, plan_, *made, false);
	if (!admitted_ && timed_)
		parts_.reclaimer.admission(request_.ends_at_put)
			.note_uncached_pin(registration.bytes(), last_pin_);
	bypassed_ = reason;
	return &registration.handle;
}

// A change that was reported before this has made the region invalid, and the registration is then
// not cached. A later one will find it in the store.
Handle *Miss::publish(const vext_mr &made, void *watch)
{
	// libibverbs then expects addresses to be deregistered before they are freed. The host's
	// sources have asked this themselves.
	const bool tracked = plan_.memory == Memory::device && by_address_ && fork_tracking_is_on();
	const bool keeps_export = own_export_ && !by_address_ && Exported::may_keep();

	const auto guard = parts_.store.lock();
	parts_.reclaimer.apply_changes();
	if (watch)
		region_->watch = watch;
	if (keeps_export && !region_->exported)
		region_->exported = own_export_.release();
	const bool changed = region_->state == Region::State::invalid;
	// Threads that miss on one buffer at once should leave one registration, not one each.
	if (!changed && !tracked && !request_.exclusive() && !origin_.buffer)
		twin_ = plan_.in_pool() ? parts_.store.hold_pooled(request_)
					: parts_.store.hold(request_);

	Registration &registration = *std::exchange(registration_, nullptr);
	registration.pin_ns = saturated(last_pin_);
	registration.miss_ns = saturated(now() - start_ - registering_);
	parts_.store.finish(registration, plan_, made, !twin_ && !tracked);
	if (changed || tracked)
		bypassed_ = changed ? VEXT_MR_BYPASS_UNSTABLE : VEXT_MR_BYPASS_FORK_TRACKING;
	else
		parts_.reclaimer.start_sweeps();
	return &registration.handle;
}

} // namespace vext::cache
