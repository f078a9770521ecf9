#include "miss.hpp"

#include "util/shortage.hpp"

namespace vext::cache {
namespace {

uint32_t saturated(Nanoseconds time)
{
	return static_cast<uint32_t>(std::min<Nanoseconds::rep>(time.count(), UINT32_MAX));
}

// All of the pages that are pinned anyway, where that widens no right.
Range own_range(const Plan &plan, Store &store)
{
	const Request &request = plan.request;
	const bool tight =
		request.flags & VEXT_MR_TIGHT && !store.has_other_bytes_around(request.range());
	return request.exact() || tight ? request.range()
					: request.range().pages().intersection(plan.claim.bounds);
}

// Why it is not to be kept, as far as that is known without looking at the memory.
Refusal refusal_beforehand(const Plan &plan, Parts &parts, Clock::time_point now)
{
	const Request &request = plan.request;
	const Range pages = request.range().pages();
	if (!request.cacheable())
		return VEXT_MR_BYPASS_ACCESS;
	if (plan.claim.refusal || plan.claim.source->terms.account != Account::pinned_bytes)
		return plan.claim.refusal;
	if (parts.registrar.keeps_nothing())
		return VEXT_MR_BYPASS_FORK_TRACKING;
	if (const Refusal known =
		    plan.claim.surroundings ? parts.refusals.recall(pages) : Refusal())
		return known;
	if (!parts.admissions[request.ends_at_put].admits(pages.length(), now))
		return VEXT_MR_BYPASS_ADMISSION;
	return {};
}

// Whether its entry may be merged with others.
bool widens(const Plan &plan)
{
	return plan.claim.surroundings && plan.request.may_be_wider();
}

// It may drop the lock for a while.
Scope widest_scope(const Plan &plan, Parts &parts, Store::Guard &guard, Range own, const Pd &pd)
{
	const Limits &limits = parts.budget.limits();
	// What lies ahead may be a device's, and no source has been asked about it.
	const Surroundings *ahead =
		parts.sources.has_had_devices() ? nullptr : plan.claim.surroundings;
	if (widens(plan) && parts.registrar.leaves_pages_to_children())
		return parts.widening.choose(parts.store, guard, plan.request, own,
					     std::min<uint64_t>(limits.bytes.max, pd.max_mr_size),
					     ahead);
	const bool whole = plan.claim.is_one_piece && !plan.request.is_remote() &&
			   !(plan.request.flags & VEXT_MR_TIGHT) &&
			   plan.claim.bounds.length() <= limits.device_idle_bytes;
	return {whole ? plan.claim.bounds : own, {own.start}, widens(plan)};
}

// Has a pending region, which keeps its PD, its pool and its source from being removed, and which
// invalidate can find.
class Miss final : Pinner {
public:
	// Needs the store's lock. The rest is called under none.
	Miss(Parts &parts, const Plan &plan, const Pd &pd, Scope scope, Refusal refusal,
	     Clock::time_point start);
	// Releases the region, unless it has been handed out.
	~Miss();
	Miss(const Miss &) = delete;

	// For a scope that is wider than the request needs. Nothing is evicted for a failure.
	std::optional<Made> try_once();
	Result<Made> run();

private:
	Result<vext_mr> pin(const Dmabuf *through) noexcept override;
	void unpin(const vext_mr &mr) noexcept override { parts_.releaser.discard(*region_, mr); }

	Pinned watch_and_pin();
	void give_up_keeping(vext_mr_bypass_reason reason);
	void remember_refusal();
	bool is_shortage(int error) const;
	void end_covered(Store::Guard &guard);
	Made publish(Pinned pinned);

	Parts &parts_;
	const Plan &plan_;
	const Request &request_ = plan_.request;
	Source &source_ = *plan_.claim.source;
	const Scope scope_;
	Region *region_ = nullptr;
	Refusal refusal_; // why it is not to be kept

	bool has_pinned_ = false;
	bool by_address_ = true; // the last pin
	const Clock::time_point start_;
	Nanoseconds registering_{}, last_pin_{}; // the time in the registrar, in all and last
};

Miss::Miss(Parts &parts, const Plan &plan, const Pd &pd, Scope scope, Refusal refusal,
	   Clock::time_point start)
	: parts_(parts), plan_(plan), scope_(scope), refusal_(refusal), start_(start)
{
	range = scope.range;
	cookie = region_ = &parts.store.begin(source_.key_of(range), request_.kind(widens(plan)),
					      source_.terms.account, &pd, plan.claim.use.get());
	region_->walk = scope.walk;
	takes_dmabufs = parts.registrar.takes_dmabufs();
	if (!refusal_ && !parts.sources.stands(plan.claim))
		refusal_ = VEXT_MR_BYPASS_UNSTABLE;
	if (source_.terms.account != Account::pinned_bytes)
		if (const Region *twin = parts.store.twin_of(*region_))
			earlier = twin->exported;
}

Miss::~Miss()
{
	if (!region_)
		return;
	auto guard = parts_.store.lock();
	parts_.releaser.remember(parts_.releaser.release(guard, *region_));
}

Pinned Miss::watch_and_pin()
{
	Pinned pinned = source_.watch_and_pin(*this);
	if (!pinned.mr || !pinned.watch || !pinned.watch->is_polled ||
	    !int_call([this] { return parts_.start_poller(), 0; }))
		return pinned;
	pinned.watch->end(pinned.token);
	unpin(*pinned.mr);
	return VEXT_MR_BYPASS_RESOURCES;
}

std::optional<Made> Miss::try_once()
{
	if (Pinned pinned = refusal_ ? *refusal_ : watch_and_pin(); pinned.mr)
		return publish(std::move(pinned));
	return {};
}

// The one loop of retries. Each round asks for less than the last, or follows an eviction.
Result<Made> Miss::run()
{
	if (refusal_)
		give_up_keeping(*refusal_);
	for (Pressure::Relief relief(parts_.pressure, range.pages().length());;) {
		Pinned pinned = refusal_ ? source_.pin(*this) : watch_and_pin();
		if (pinned.mr)
			return publish(std::move(pinned));

		if (pinned.refusal || pinned.error == no_room) {
			give_up_keeping(pinned.refusal.value_or(VEXT_MR_BYPASS_LIMIT));
			remember_refusal();
		} else if (range != request_.range()) {
			// Rounding to pages can take a range past the largest that the device
			// registers, and devices differ in the error that they then give.
			range = request_.range();
		} else if (refusal_ == VEXT_MR_BYPASS_UNMAPPED) {
			// No eviction can help a range with a hole, and a huge one fails for its
			// size first.
			return Error{is_shortage(pinned.error) ? EFAULT : pinned.error};
		} else if (!is_shortage(pinned.error) || !plan_.evicts || !relief.free_more()) {
			return Error{pinned.error};
		} else if (!refusal_) {
			range = scope_.range;
		}
	}
}

void Miss::give_up_keeping(vext_mr_bypass_reason reason)
{
	refusal_ = reason;
	range = request_.range();
	earlier.reset(); // it may be of memory that has been replaced since
	parts_.budget.refund(*region_);
}

void Miss::remember_refusal()
{
	const vext_mr_bypass_reason reason = refusal_.value_or(VEXT_MR_BYPASS_UNSTABLE);
	if (!plan_.claim.surroundings || !Refusals::may_last(reason))
		return;
	const Range pages = range.pages();
	Range around;
	auto guard = parts_.store.lock();
	if (reason == VEXT_MR_BYPASS_NO_MONITOR || reason == VEXT_MR_BYPASS_GPU_HMM) {
		around = all_addresses;
	} else if (reason != VEXT_MR_BYPASS_LIMIT && parts_.refusals.wants_mapping(pages)) {
		guard.unlock();
		around = plan_.claim.surroundings->mapping_of(pages);
		guard.lock();
	}
	parts_.refusals.remember(pages, around, reason);
}

Result<vext_mr> Miss::pin(const Dmabuf *through) noexcept
{
	// A second pin follows a change, and the first may have brought back pages that it dropped.
	const Range own = request_.range().pages();
	const bool has_others_pages = widens(plan_) && range.pages() != own;
	if (has_others_pages && std::exchange(has_pinned_, true))
		return Error{EAGAIN};
	// Only now is it known that the range can be kept, and so is worth making room for.
	if (!refusal_ && source_.terms.account != Account::none && !region_->budgeted) {
		if (scope_.meets_entries &&
		    parts_.budget.can_ever_fit(Budget::bytes_of(*region_)) &&
		    parts_.budget.charge(*region_)) {
			auto guard = parts_.store.lock();
			end_covered(guard);
		}
		if (!parts_.pressure.charge(parts_.budget, parts_.evictor, *region_))
			return Error{no_room};
	}
	// Last of all, as pages may have been dropped since we chose to take them in.
	if (has_others_pages &&
	    int_call([&] { return Surroundings::are_resident(range, own) ? 0 : EFAULT; }))
		return Error{EFAULT};
	const bool timed = !refusal_ || refusal_ == VEXT_MR_BYPASS_ADMISSION;
	const Clock::time_point start = timed ? Clock::now() : start_;
	auto made = parts_.registrar.reg(*region_->pd, range, request_.access, through);
	by_address_ = !through;
	last_pin_ = timed ? Clock::now() - start : Nanoseconds();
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

// They are released here and now: a buffer that grows would pile them up faster than the reaper
// comes.
void Miss::end_covered(Store::Guard &guard)
{
	parts_.statistics.count_merges(parts_.store.retire_covered(request_.kind(true), range));
	parts_.releaser.remember(parts_.releaser.release_each(guard, Region::State::dead,
							      {.pd = request_.pd, .range = range}));
}

// A change that was reported before this has retired the region, and it is then not cached. A later
// one will find it in the store.
Made Miss::publish(Pinned pinned)
{
	if (pinned.watch && by_address_)
		refusal_ = parts_.registrar.prepare_to_keep(*pinned.mr);
	Store &store = parts_.store;
	auto guard = store.lock();
	Region &region = *region_;
	store.give_mr(region, *pinned.mr);
	region.watch = std::move(pinned.watch);
	region.token = pinned.token;
	if (refusal_ == VEXT_MR_BYPASS_ADMISSION)
		parts_.admissions[request_.ends_at_put].note_uncached_pin(region.bytes(),
									  last_pin_);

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
		region.pin_ns = saturated(last_pin_);
		region.miss_ns = saturated(Clock::now() - start_ - registering_);
		parts_.refusals.forget(request_.range().pages());
		if (parts_.evictor.wants_sweeps())
			parts_.reaper.run_soon();
	}
	if (region.watch && region.watch->is_polled)
		parts_.poller.run_by(Clock::now() + Parts::between_polls);
	store.finish(*std::exchange(region_, nullptr), request_, plan_.serves_local);
	if (!refusal_ && scope_.meets_entries)
		end_covered(guard);
	return {&region.handle, refusal_};
}

} // namespace

// A wider range is tried first. The PD may be removed whenever no region is pending.
Result<Made> miss(Parts &parts, const Plan &plan, const std::function<int()> &may_begin)
{
	const Clock::time_point start = Clock::now();
	auto guard = parts.store.lock();
	const auto pd = [&] {
		const auto found = parts.pds.find(plan.request.pd);
		return found == parts.pds.end() ? nullptr : &found->second;
	};
	if (const int error = !pd() ? EINVAL : may_begin ? may_begin() : 0)
		return Error{error};
	const Range own = own_range(plan, parts.store);
	const Refusal refusal = refusal_beforehand(plan, parts, start);
	Scope scope = refusal ? Scope{own} : widest_scope(plan, parts, guard, own, *pd());
	if (scope.range != own && pd()) {
		{
			Miss wider(parts, plan, *pd(), scope, {}, start);
			guard.unlock();
			if (const auto made = wider.try_once())
				return *made;
		}
		guard.lock();
		parts.widening.note_failure();
		scope.range = own;
	}
	if (!pd())
		return Error{EINVAL};
	Miss one(parts, plan, *pd(), scope, refusal, start);
	guard.unlock();
	return one.run();
}

} // namespace vext::cache
