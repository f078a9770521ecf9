#include "miss.hpp"

#include "util/shortage.hpp"

namespace vext::cache {
namespace {

uint32_t saturated(Nanoseconds time)
{
	return static_cast<uint32_t>(std::min<Nanoseconds::rep>(time.count(), UINT32_MAX));
}

// All of the pages that are pinned anyway, or all that the source would have, where that widens no
// right.
Range range_to_register(const Plan &plan, const Parts &parts)
{
	const Request &request = plan.request;
	const Store &store = parts.store;
	if (plan.claim.is_one_piece && !request.is_remote() && !(request.flags & VEXT_MR_TIGHT) &&
	    plan.claim.bounds.length() <= parts.budget.limits().device_idle_bytes)
		return plan.claim.bounds;
	const bool tight =
		request.flags & VEXT_MR_TIGHT && !store.has_other_bytes_around(request.range());
	return request.exact() || tight ? request.range()
					: request.range().pages().intersection(plan.claim.bounds);
}

// Has a pending region, which keeps its PD, its pool and its source from being removed, and which
// invalidate can find.
class Miss final : Pinner {
public:
	// Needs the store's lock. The rest is called under none.
	Miss(Parts &parts, const Plan &plan, const Pd &pd);
	// Releases the region, unless it has been handed out.
	~Miss();
	Miss(const Miss &) = delete;

	Result<Made> run();

private:
	Result<vext_mr> pin(const Dmabuf *through) noexcept override;
	void unpin(const vext_mr &mr) noexcept override { parts_.releaser.discard(*region_, mr); }

	void give_up_keeping(vext_mr_bypass_reason reason);
	bool is_shortage(int error) const;
	Made publish(Pinned pinned);
	Clock::time_point now() const { return timed_ ? Clock::now() : Clock::time_point(); }

	Parts &parts_;
	const Plan &plan_;
	const Request &request_ = plan_.request;
	Source &source_ = *plan_.claim.source;
	Admission &admission_ = parts_.admissions[request_.ends_at_put];
	Region *region_ = nullptr;
	Refusal refusal_ = plan_.claim.refusal; // why it is not to be kept

	bool by_address_ = true; // the last pin
	bool timed_ = true;
	Clock::time_point start_;
	Nanoseconds registering_{}, last_pin_{}; // the time in the registrar, in all and last
};

Miss::Miss(Parts &parts, const Plan &plan, const Pd &pd) : parts_(parts), plan_(plan)
{
	range = range_to_register(plan, parts);
	cookie = region_ =
		&parts.store.begin(source_.key_of(range), source_.terms, &pd, plan.claim.use.get());
	takes_dmabufs = parts.registrar.takes_dmabufs();

	const size_t bytes = range.pages().length();
	if (!request_.cacheable())
		refusal_ = VEXT_MR_BYPASS_ACCESS;
	if (!refusal_ && !parts.sources.stands(plan.claim))
		refusal_ = VEXT_MR_BYPASS_UNSTABLE;
	if (source_.terms.account != Account::pinned_bytes) {
		if (const Region *twin = parts.store.twin_of(*region_))
			earlier = twin->exported;
	} else if (!refusal_ && parts.registrar.keeps_nothing()) {
		refusal_ = VEXT_MR_BYPASS_FORK_TRACKING;
	} else if (!refusal_ && !admission_.admits(bytes)) {
		refusal_ = VEXT_MR_BYPASS_ADMISSION;
		timed_ = admission_.wants_sample(bytes);
	}
	start_ = now();
}

Miss::~Miss()
{
	if (!region_)
		return;
	auto guard = parts_.store.lock();
	parts_.releaser.remember(parts_.releaser.release(guard, *region_));
}

// The one loop of retries. Each round asks for less than the last, or follows an eviction.
Result<Made> Miss::run()
{
	if (refusal_)
		give_up_keeping(*refusal_);
	const Range widest = range;
	for (Pressure::Relief relief(parts_.pressure, range.pages().length());;) {
		Pinned pinned = refusal_ ? source_.pin(*this) : source_.watch_and_pin(*this);
		if (pinned.mr && pinned.watch && pinned.watch->is_polled &&
		    int_call([this] { return parts_.start_poller(), 0; })) {
			pinned.watch->end(pinned.token);
			unpin(*pinned.mr);
			pinned = VEXT_MR_BYPASS_RESOURCES;
		}
		if (pinned.mr)
			return publish(std::move(pinned));

		if (pinned.refusal || pinned.error == no_room)
			give_up_keeping(pinned.refusal.value_or(VEXT_MR_BYPASS_LIMIT));
		// Rounding to pages can take a range past the largest that the device registers,
		// and devices differ in the error that they then give.
		else if (range != request_.range())
			range = request_.range();
		else if (!is_shortage(pinned.error))
			return Error{pinned.error};
		// No eviction can help a range with a hole, and a huge one fails for its size
		// first.
		else if (refusal_ == VEXT_MR_BYPASS_UNMAPPED)
			return Error{EFAULT};
		else if (!plan_.evicts || !relief.free_more())
			return Error{pinned.error};
		else if (!refusal_)
			range = widest;
	}
}

void Miss::give_up_keeping(vext_mr_bypass_reason reason)
{
	refusal_ = reason;
	range = request_.range();
	earlier.reset(); // it may be of memory that has been replaced since
	parts_.budget.refund(*region_);
}

Result<vext_mr> Miss::pin(const Dmabuf *through) noexcept
{
	// Only now is it known that the range can be kept, and so is worth evicting for.
	if (!refusal_ && source_.terms.account != Account::none &&
	    !parts_.pressure.charge(parts_.budget, parts_.evictor, *region_))
		return Error{no_room};
	const Clock::time_point start = now();
	auto made = parts_.registrar.reg(*region_->pd, range, request_.access, through);
	by_address_ = !through;
	last_pin_ = now() - start;
	registering_ += last_pin_;
	return made;
}

bool Miss::is_shortage(int error) const
{
	// The rest would look at the memory, so it needs an address.
	if (source_.terms.space == KeySpace::files)
		return is_plain_shortage(error);
	// Memlock may not bind a registrar, if the caller has set a higher limit.
	ibv_context *device = region_->pd->device;
	const uint64_t bytes =
		source_.terms.account == Account::idle_bytes ? 0 : range.pages().length();
	if (error == ENOMEM && (device || !parts_.budget.can_ever_fit(bytes)) &&
	    exceeds_memlock(bytes))
		return false;
	return vext::is_shortage(error, device, range, request_.access);
}

// A change that was reported before this has retired the region, and it is then not cached. A later
// one will find it in the store.
Made Miss::publish(Pinned pinned)
{
	if (pinned.watch && by_address_)
		refusal_ = parts_.registrar.prepare_to_keep(*pinned.mr);
	Store &store = parts_.store;
	const auto guard = store.lock();
	Region &region = *region_;
	store.give_mr(region, *pinned.mr);
	region.watch = std::move(pinned.watch);
	region.token = pinned.token;
	region.pin_ns = saturated(last_pin_);
	region.miss_ns = saturated(now() - start_ - registering_);
	if (refusal_ == VEXT_MR_BYPASS_ADMISSION && timed_)
		admission_.note_uncached_pin(region.bytes(), last_pin_);

	parts_.invalidator.catch_up();
	if (!refusal_ && region.state != Region::State::pending)
		refusal_ = VEXT_MR_BYPASS_UNSTABLE;
	if (refusal_) {
		store.retire(region);
	} else {
		// Threads that miss on one buffer at once should leave one region, not one each.
		const Request same =
			request_.space == KeySpace::pools ? request_.for_pool() : request_;
		if (Handle *anothers = request_.exclusive() ? nullptr : store.hold(same, &source_))
			return {anothers, {}, true};
		region.exported = std::move(pinned.exported);
		if (parts_.evictor.wants_sweeps())
			parts_.reaper.run_soon();
	}
	if (region.watch && region.watch->is_polled)
		parts_.poller.run_by(Clock::now() + Parts::between_polls);
	store.finish(*std::exchange(region_, nullptr), request_, plan_.serves_local);
	return {&region.handle, refusal_};
}

} // namespace

Result<Made> miss(Parts &parts, const Plan &plan, const std::function<int()> &may_begin)
{
	auto guard = parts.store.lock();
	const auto pd = parts.pds.find(plan.request.pd);
	if (const int error = pd == parts.pds.end() ? EINVAL : may_begin ? may_begin() : 0)
		return Error{error};
	Miss one(parts, plan, pd->second);
	guard.unlock();
	return one.run();
}

} // namespace vext::cache
