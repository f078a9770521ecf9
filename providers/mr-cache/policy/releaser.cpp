#include "releaser.hpp"

namespace vext::cache {

using State = Region::State;

// The region is freed only after its watch has ended, and under the store's lock. So a cookie that
// is read under that lock still names it.
int Releaser::release(Store::Guard &guard, Region &region)
{
	store_.begin_release(region);
	auto watch = std::move(region.watch);
	auto exported = std::move(region.exported);
	const uint64_t bytes = region.bytes();
	releases_.running_bytes += bytes;

	guard.unlock();
	// The allocator may hold this thread up, so it comes last.
	Nanoseconds unwatching{};
	if (watch) {
		const Clock::time_point start = Clock::now();
		watch->end(region.token);
		unwatching = Clock::now() - start;
	}
	const int error = bytes ? registrar_.dereg(*region.pd, region.handle.mr) : 0;
	exported.reset();
	watch.reset();
	guard.lock();

	if (region.miss_ns && region.hits < mmu::Admission::hits_that_pay &&
	    region.account == Account::pinned_bytes)
		admissions_[region.kind.ends_at_put].note_unwatch(unwatching);
	budget_.refund(region);
	store_.end_release(region, error);
	// In this order: whoever sees that none is running also sees that this one has ended.
	releases_.ended += bytes > 0;
	releases_.running_bytes -= bytes;
	ended_.notify_all();
	return error;
}

void Releaser::discard(const Region &region, const vext_mr &mr) noexcept
{
	const int error = registrar_.dereg(*region.pd, mr);
	remember(error);
	if (error)
		int_call([&] {
			const auto guard = store_.lock();
			Region &stuck = store_.begin(region.range(), region.kind, region.account,
						     region.pd, region.source);
			store_.give_mr(stuck, mr);
			store_.begin_release(stuck);
			store_.end_release(stuck, error);
			return 0;
		});
}

void Releaser::remember(int error)
{
	if (int none = 0; error)
		unreported_.compare_exchange_strong(none, error);
}

Region *Releaser::first(State state, const Selection &which, uint64_t before)
{
	for (Region &region : store_.queue(state))
		if (region.turn < before && which.has(region))
			return &region;
	return nullptr;
}

// One at a time, so that the rest stay within reach of other threads while this one is held up. And
// not those that die meanwhile: other threads may retire as fast as we release.
bool Releaser::release_dead(Store::Guard &guard, bool on_reaper)
{
	Queue &dead = store_.queue(State::dead);
	const bool any = !dead.empty();
	for (const uint64_t before = store_.next_turn();
	     !dead.empty() && dead.front().turn < before;) {
		// A miss does not wait for the reaper, so it may have this room at once.
		if (on_reaper)
			budget_.refund(dead.front());
		remember(release(guard, dead.front()));
	}
	return any;
}

int Releaser::release_each(Store::Guard &guard, State state, const Selection &which)
{
	int first_error = 0;
	for (const uint64_t before = store_.next_turn();
	     Region *region = first(state, which, before);)
		if (const int error = release(guard, *region); !first_error)
			first_error = error;
	return first_error;
}

void Releaser::leave_dead_to_reaper()
{
	if (!store_.queue(State::dead).empty())
		reaper_.run_soon();
}

// For the chosen regions with earlier turns. It goes on for as long as the oldest of them keeps
// going. This thread is releasing one itself if the allocator has called us from inside that.
bool Releaser::wait(Store::Guard &guard, const Selection &which, uint64_t before,
		    bool with_patience)
{
	const auto oldest = [&] {
		const Queue &dead = store_.queue(State::dead);
		uint64_t turn =
			!dead.empty() && which.has(dead.front()) ? dead.front().turn : before;
		for (const Region &each : store_.queue(State::releasing))
			if (each.has_mr && which.has(each) &&
			    !pthread_equal(each.releaser, pthread_self()))
				turn = std::min(turn, each.turn);
		return std::min(turn, before);
	};
	for (uint64_t turn = oldest(); turn != before; turn = oldest())
		if (!ended_.wait_for(guard, releases_.patience(),
				     [&] { return oldest() != turn; }) &&
		    with_patience)
			return false;
	return true;
}

int Releaser::finish(Store::Guard &guard, const Selection &which, bool by_reaper)
{
	const uint64_t before = store_.next_turn();
	// The reaper takes the dead in their order, so then all of them must be waited for.
	const bool any_dead = first(State::dead, which);
	const bool reaper_will = any_dead && by_reaper && reaper_.run_by(Clock::now());
	if (any_dead && !reaper_will)
		release_dead(guard);
	if (!wait(guard, reaper_will ? Selection() : which, before, true))
		return ETIMEDOUT;
	const Region *stuck = first(State::stuck, which);
	return stuck ? stuck->error : 0;
}

int Releaser::release_all(Store::Guard &guard, const Selection &which)
{
	for (const State state : {State::dead, State::stuck}) {
		release_each(guard, state, which);
		// A flush may begin to try one again while we wait.
		while (first(State::releasing, which))
			ended_.wait(guard);
	}
	const Region *left = first(State::stuck, which);
	const int error = left ? left->error : 0;
	// The caller may now free the PD, so nobody may try its MRs again.
	while (Region *stuck = which.pd ? first(State::stuck, which) : nullptr)
		store_.end_release(*stuck, 0);
	return error;
}

int Releaser::flush(Store::Guard &guard)
{
	const uint64_t before = store_.next_turn();
	remember(release_each(guard, State::stuck, {}));
	release_dead(guard);
	wait(guard, {}, before, false);
	return unreported_.exchange(0);
}

} // namespace vext::cache
