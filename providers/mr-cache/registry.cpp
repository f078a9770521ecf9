// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "registry.hpp"

#include "util/explain.hpp"

namespace vext::cache {

Result<vext_mr_cache *> Registry::open(const Options &options)
{
	const std::lock_guard guard(lock_);
	for (Member &member : members_) {
		if (!member.opens || !member.cache->answers_to(options.pd, options.attr.name))
			continue;
		if (!member.cache->agrees_with(options))
			return explain({EEXIST},
				       "a cache of that name has other flags or another registrar");
		member.opens++;
		return member.cache->front();
	}
	auto cache = Cache::create(*this, options);
	if (!cache)
		return cache.error();
	return members_.emplace_back(Member{std::move(*cache)}).cache->front();
}

int Registry::close(Cache &cache)
{
	std::unique_lock guard(lock_);
	const auto member = std::find_if(members_.begin(), members_.end(), [&](const Member &each) {
		return each.cache.get() == &cache;
	});
	if (member->opens == 1 && cache.has_holders())
		return EBUSY;
	if (--member->opens)
		return 0;
	const Jobs::Job job(closing_);
	left_.wait(guard, [&] { return !member->visitors; });
	std::unique_ptr<Cache> last = std::move(member->cache);
	members_.erase(member);
	guard.unlock();
	const int error = last->shut_down();
	last.reset();
	guard.lock();
	return error;
}

// Visits the wanted caches until visit returns true, starting with the one that pins most, so that
// an idle cache cannot keep the room from a busy one. It must work without memory.
template <typename Wants, typename Visit> bool Registry::visit_each(Wants &&wants, Visit &&visit)
{
	std::unique_lock guard(lock_);
	const auto eligible = [&](const Member &member) {
		return member.opens && wants(*member.cache);
	};
	const auto call = [&](Member &member) {
		member.visitors++;
		guard.unlock();
		const bool done = visit(*member.cache);
		guard.lock();
		if (--member.visitors == 0 && !member.opens)
			left_.notify_all();
		return done;
	};

	Member *largest = nullptr;
	for (Member &member : members_)
		if (eligible(member) &&
		    (!largest || member.cache->pinned_bytes() > largest->cache->pinned_bytes()))
			largest = &member;
	if (largest && call(*largest))
		return true;
	// The member that we stand on is visited, or the lock is held, so it stays in the list.
	return std::any_of(members_.begin(), members_.end(), [&](Member &member) {
		return &member != largest && eligible(member) && call(member);
	});
}

bool Registry::make_room(Cache &cache, Amount lacking, bool dead_first) noexcept
{
	const auto release_dead = [](Cache &each) { return each.release_dead(); };
	const auto evict = [&](Cache &each) { return each.evict(lacking, false); };
	if (!cache.budget().shares(lacking))
		return (dead_first && release_dead(cache)) || evict(cache) || release_dead(cache);

	const auto sharing = [&](const Cache &each) { return each.budget().shares(lacking); };
	return (dead_first && visit_each(sharing, release_dead)) || visit_each(sharing, evict) ||
	       visit_each(sharing, release_dead) || wait_for_closing();
}

bool Registry::relieve_shortage(Amount wanted, bool dead_first) noexcept
{
	const auto all = [](const Cache &) { return true; };
	const auto release_dead = [](Cache &each) { return each.release_dead(); };
	return (dead_first && visit_each(all, release_dead)) ||
	       visit_each(all, [&](Cache &each) { return each.evict(wanted, true); }) ||
	       visit_each(all, release_dead) || wait_for_closing();
}

// A cache that is closing cannot be visited, but is about to give up all that it has.
bool Registry::wait_for_closing()
{
	std::unique_lock guard(lock_);
	return closing_.wait(guard);
}

} // namespace vext::cache
