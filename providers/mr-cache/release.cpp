// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The way out for entries: retire (no new hold), collect (count the holds), release (deregister).
#include "cache.hpp"
#include "statistics.hpp"

#include <infiniband/verbs_ext_driver.h>

namespace vext::cache {

using State = Entry::State;

void Cache::retire(Entry &entry)
{
	entry.handle->close();
	index_.erase(entry);
	entry.link.unlink();
	entry.state = State::retiring;
	entry.retired = true;
	retiring_.push_back(entry);
	stats_.regions--;
	stats_.dead_bytes += entry.bytes();
}

// Ends an entry that nobody holds and that is on no list.
int Cache::release(Guard &guard, Entry &entry, bool attended)
{
	entry.state = State::releasing;
	guard.unlock();
	if (entry.watch)
		notify_->unwatch(channel_.get(), std::exchange(entry.watch, nullptr));
	int error = 0;
	if (attended)
		error = registrar_.dereg(entry.handle->mr);
	else
		registrar_.dereg_unattended(entry.handle->mr);
	guard.lock();

	if (std::exchange(entry.budgeted, false))
		budget_.refund(entry.bytes());
	if (std::exchange(entry.retired, false))
		stats_.dead_bytes -= entry.bytes();
	pool_.give_back(entry);
	return error;
}

// Releases the retiring entries that nobody holds, and leaves the rest to their last put.
bool Cache::collect(Guard &guard)
{
	if (retiring_.empty())
		return false;
	const Jobs::Job job(jobs_);
	// Touched only with the lock held, as a put may take its entry off it.
	EntryList batch(std::move(retiring_));
	guard.unlock();
	holders_.quiesce();
	guard.lock();

	while (!batch.empty()) {
		Entry &entry = batch.front();
		batch.pop_front();
		entry.state = State::detached;
		if (holders_.fold(entry) <= 0)
			release(guard, entry, false);
	}
	return true;
}

// The true holds of a cached or retiring entry. It waits with the lock held, so it is for rare use.
int32_t Cache::count_exactly(Entry &entry)
{
	entry.handle->close();
	holders_.quiesce();
	const int32_t holds = holders_.fold(entry);
	if (entry.state == State::cached)
		entry.handle->open();
	return holds;
}

int Cache::put(const vext_mr *mr, bool revoke)
{
	Guard guard(lock_);
	if (!pool_.find(mr))
		return EINVAL;
	Entry &entry = *pool_.find(mr);
	if (entry.state == State::cached || entry.state == State::retiring) {
		// The quick sum can be short while holds move between threads.
		if (holders_.usage(entry).holds <= 0 && count_exactly(entry) <= 0)
			return EINVAL;
	}
	if (entry.state == State::cached) {
		if (!revoke) {
			entry.holds--;
			return 0;
		}
		retire_changed(entry, VEXT_MR_INVALIDATED_REVOKED);
	}
	if (entry.state == State::retiring) {
		// Our hold keeps the entry from being released meanwhile.
		guard.unlock();
		holders_.quiesce();
		guard.lock();
	}
	if (entry.state == State::retiring) {
		entry.link.unlink();
		entry.state = State::detached;
		holders_.fold(entry);
	}
	if (entry.state != State::detached)
		return EINVAL;
	if (static_cast<int32_t>(--entry.holds) > 0)
		return revoke ? EINPROGRESS : 0;
	const Jobs::Job job(jobs_);
	return release(guard, entry, true);
}

bool Cache::release_dead()
{
	Guard guard(lock_);
	catch_up();
	const bool collected = collect(guard);
	return jobs_.wait(guard) || collected;
}

bool Cache::evict(Amount wanted, bool thoroughly)
{
	// Looking past every held entry would make each miss linear when most are held.
	const uint64_t max_held = thoroughly ? UINT64_MAX : 256;
	Guard guard(lock_);
	for (Amount freed; !freed.covers(wanted);) {
		Entry *victim = clock_.victim(stats_.regions, max_held);
		if (!victim)
			break;
		retire(*victim);
		stats_.evictions++;
		freed.bytes += victim->bytes();
		freed.regions++;
	}
	return collect(guard);
}

int Cache::flush()
{
	front_.try_settle();
	Guard guard(lock_);
	{
		const Jobs::Job job(jobs_);
		guard.unlock();
		registrar_.retry();
		guard.lock();
	}
	catch_up();
	EntryList &cached = clock_.entries();
	for (auto next = cached.begin(); next != cached.end();) {
		Entry &entry = *next++;
		if (holders_.usage(entry).holds <= 0) {
			retire(entry);
			stats_.evictions++;
		}
	}
	collect(guard);
	jobs_.wait(guard);
	return registrar_.take_error();
}

bool Cache::has_holders()
{
	const Guard guard(lock_);
	for (Entry &entry : clock_.entries())
		entry.handle->close();
	holders_.quiesce();

	bool held = false;
	for (uint32_t id = 0; id < pool_.size(); id++) {
		Entry &entry = pool_[id];
		if (entry.state == State::cached || entry.state == State::retiring)
			held |= holders_.fold(entry) > 0;
		else
			held |= entry.state == State::pending || entry.state == State::detached;
		if (entry.state == State::cached)
			entry.handle->open();
	}
	return held;
}

int Cache::shut_down() noexcept
{
	if (ibv_ext_log_enabled(IBV_EXT_LOG_INFO))
		log_summary(label(), query());
	if (reaper_)
		reaper_->stop();
	const int error = flush();
	// EBUSY would say that the cache is still open.
	return error == EBUSY ? EIO : error;
}

} // namespace vext::cache
