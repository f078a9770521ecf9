// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "pressure.hpp"

namespace vext::cache {

Pressure::Member::Member(Pressure &pressure, Evictor &evictor, const Registrar &registrar,
			 bool flushes_on_fork)
	: pressure_(pressure), evictor_(evictor), registrar_(registrar),
	  flushes_on_fork_(flushes_on_fork)
{
	const std::lock_guard guard(pressure_.lock_);
	pressure_.members_.push_back(*this);
}

Pressure::Member::~Member()
{
	std::unique_lock guard(pressure_.lock_);
	leaving_ = true;
	pressure_.left_.wait(guard, [this] { return !visitors_; });
	pressure_.members_.erase(pressure_.members_.iterator_to(*this));
}

// Visits the wanted caches until visit returns true, starting with the one that pins most, so that
// an idle cache cannot keep the room from a busy one.
template <typename Wants, typename Visit> bool Pressure::visit_each(Wants &&wants, Visit &&visit)
{
	std::unique_lock guard(lock_);
	const auto eligible = [&](const Member &member) {
		return !member.leaving_ && wants(member);
	};
	const auto call = [&](Member &member) {
		member.visitors_++;
		guard.unlock();
		const bool done = visit(member.evictor_);
		guard.lock();
		if (--member.visitors_ == 0 && member.leaving_)
			left_.notify_all();
		return done;
	};

	Member *largest = nullptr;
	for (Member &member : members_)
		if (eligible(member) && (!largest || member.registrar_.pinned_bytes() >
							     largest->registrar_.pinned_bytes()))
			largest = &member;
	if (largest && call(*largest))
		return true;
	// The member that we stand on is visited, or the lock is held, so it stays in the list.
	return std::any_of(members_.begin(), members_.end(), [&](Member &member) {
		return &member != largest && eligible(member) && call(member);
	});
}

// With dead_first, nothing is evicted if something dead can be released.
template <typename Wants>
bool Pressure::free(Wants &&wants, Amount wanted, bool dead_first, bool thoroughly)
{
	return (dead_first && visit_each(wants, std::mem_fn(&Evictor::release_dead))) ||
	       visit_each(wants, [&](Evictor &each) { return each.make_room(wanted, thoroughly); });
}

bool Pressure::charge(Budget &budget, Evictor &own, Region &region) noexcept
{
	if (!budget.can_ever_fit(Budget::bytes_of(region)))
		return false;
	// Other threads may take the room that we make, so there is a limit to the tries. They may
	// also have made room when we could make none, so that is followed by one more.
	bool made_room = true;
	for (int tries = 0; !region.budgeted && tries < 8; tries++) {
		const Amount lacking = budget.charge(region);
		if (!lacking || !made_room)
			break;
		const auto sharing = [&](const Member &each) {
			return &each.evictor_ == &own ||
			       (budget.shares(lacking) && each.evictor_.budget().shares(lacking));
		};
		made_room = free(sharing, lacking, tries == 0, false);
	}
	return region.budgeted;
}

bool Pressure::Relief::free_more() noexcept
{
	using namespace std::chrono_literals;
	// By then the amount has doubled past any memory.
	constexpr int most_tries = 64;
	const Releases &all = pressure_.releases;
	bool worth_a_try = tries_ < most_tries;
	if (worth_a_try &&
	    pressure_.free([](const Member &) { return true; }, wanted_, !evictions_, true)) {
		if (evictions_++ && wanted_.bytes < UINT64_MAX / 2)
			wanted_ = {2 * wanted_.bytes, 2 * wanted_.regions};
		tries_++;
	} else if (all.running_bytes && waited_++ < all.patience()) {
		// Another thread's release may be about to free what we lack, or be waiting for us.
		std::this_thread::sleep_for(1ms);
	} else {
		worth_a_try = worth_a_try && all.ended != releases_seen_;
		tries_++;
	}
	releases_seen_ = all.ended;
	return worth_a_try;
}

void Pressure::before_fork() noexcept
{
	visit_each(
		[](const Member &each) { return each.flushes_on_fork_; },
		[](Evictor &each) {
			if (each.evict_by_reaper({}) == ETIMEDOUT)
				ibv_ext_log(
					IBV_EXT_LOG_ERROR,
					"deregistering is held up, so a fork copies idle entries");
			return false;
		});
}

} // namespace vext::cache
