// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "pressure.hpp"

namespace vext::cache {

Pressure::Member::Member(Pressure &pressure, Reclaimer &reclaimer, bool flushes_on_fork)
	: pressure_(pressure), reclaimer_(reclaimer), flushes_on_fork_(flushes_on_fork)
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
		const bool done = visit(member.reclaimer_);
		guard.lock();
		if (--member.visitors_ == 0 && member.leaving_)
			left_.notify_all();
		return done;
	};

	Member *largest = nullptr;
	for (Member &member : members_)
		if (eligible(member) && (!largest || member.reclaimer_.pinned_bytes() >
							     largest->reclaimer_.pinned_bytes()))
			largest = &member;
	if (largest && call(*largest))
		return true;
	// The member that we stand on is visited, or the lock is held, so it stays in the list.
	return std::any_of(members_.begin(), members_.end(), [&](Member &member) {
		return &member != largest && eligible(member) && call(member);
	});
}

bool Pressure::make_room(Reclaimer &own, Amount lacking, bool dead_first) noexcept
{
	const auto release_dead = [](Reclaimer &each) { return each.release_dead(); };
	const auto evict = [&](Reclaimer &each) { return each.evict(lacking, false); };
	if (!own.budget().shares(lacking))
		return (dead_first && release_dead(own)) || evict(own);

	const auto sharing = [&](const Member &each) {
		return each.reclaimer_.budget().shares(lacking);
	};
	return (dead_first && visit_each(sharing, release_dead)) || visit_each(sharing, evict);
}

bool Pressure::relieve_shortage(Amount wanted, bool dead_first) noexcept
{
	const auto all = [](const Member &) { return true; };
	return (dead_first &&
		visit_each(all, [](Reclaimer &each) { return each.release_dead(); })) ||
	       visit_each(all, [&](Reclaimer &each) { return each.evict(wanted, true); });
}

void Pressure::before_fork() noexcept
{
	visit_each(
		[](const Member &each) { return each.flushes_on_fork_; },
		[](Reclaimer &each) {
			if (!each.flush_by_reaper())
				ibv_ext_log(
					IBV_EXT_LOG_ERROR,
					"deregistering is held up, so a fork copies idle entries");
			return false;
		});
}

} // namespace vext::cache
