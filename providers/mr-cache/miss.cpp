// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Gets that the hit path could not serve.
#include "cache.hpp"
#include "registry.hpp"
#include "statistics.hpp"

namespace vext::cache {

// One get that registers. It owns a pending entry until that is handed out.
class Cache::Miss {
public:
	// With the lock held, which the rest runs without.
	Miss(Cache &cache, const Request &request)
		: cache_(cache), request_(request), entry_(&cache.pool_.take())
	{
		entry_->state = Entry::State::pending;
		entry_->set_range(request.to_register());
		cache.pending_.push_back(*entry_);
	}

	~Miss()
	{
		if (!entry_)
			return;
		refund();
		const Guard guard(cache_.lock_);
		entry_->link.unlink();
		cache_.pool_.give_back(*entry_);
	}

	Miss(const Miss &) = delete;

	Result<const vext_mr *> watched()
	{
		const vext_mmu_pinner pinner{sizeof(pinner), pin, unpin, this};
		const Range range = entry_->range();
		void *made = nullptr;
		vext_mmu_refusal refusal{};
		vext_mmu_watch *watch = cache_.notify_->watch_pinned(
			cache_.channel_.get(), range.addr(), range.length(),
			reinterpret_cast<uintptr_t>(entry_), &pinner, &made, &refusal);
		if (watch)
			return publish(*static_cast<vext_mr *>(made), watch);
		// Rounding to pages can take a range past the largest that the device registers.
		if (failure_ == EINVAL && range != request_.range())
			return uncached(VEXT_MR_BYPASS_LIMIT);
		if (failure_)
			return Error{failure_};
		return uncached(no_room_ ? VEXT_MR_BYPASS_LIMIT : bypass_reason(refusal));
	}

	Result<const vext_mr *> uncached(vext_mr_bypass_reason reason)
	{
		refund();
		// No eviction can help a range with a hole, and a huge one fails for its size
		// first.
		const bool hole = reason == VEXT_MR_BYPASS_UNMAPPED;
		auto made = hole ? cache_.registrar_.reg(request_.range(), request_.access)
				 : reg(request_.range());
		if (!made)
			return hole && is_shortage(made.error()) ? Error{EFAULT} : made.error();
		Guard guard(cache_.lock_);
		return hand_out_uncached(guard, adopt(*made, nullptr), reason);
	}

private:
	static int pin(void *self, void **made)
	{
		auto &miss = *static_cast<Miss *>(self);
		// Only now is it known that the range can be cached, and so worth evicting for.
		miss.no_room_ = !miss.charge();
		if (miss.no_room_)
			return ENOSPC;
		// If a second pin does not fit beside the first, the monitor drops the first: evict
		// nothing.
		const Range range = miss.entry_->range();
		auto fresh = miss.pins_held_
				     ? miss.cache_.registrar_.reg(range, miss.request_.access)
				     : miss.reg(range);
		miss.pins_held_ += bool(fresh);
		miss.failure_ = fresh.error().code;
		if (fresh)
			*made = &(miss.pins_[miss.pins_made_++ % miss.pins_.size()] = *fresh);
		return miss.failure_;
	}

	static void unpin(void *self, void *made)
	{
		auto &miss = *static_cast<Miss *>(self);
		miss.pins_held_--;
		miss.cache_.registrar_.dereg_unattended(*static_cast<vext_mr *>(made));
	}

	bool charge() noexcept
	{
		// Other threads may take the room that we make, so there is a limit to the tries.
		constexpr int max_tries = 8;
		const uint64_t bytes = entry_->bytes();
		if (!cache_.budget_.can_ever_fit(bytes))
			return false;
		for (int tries = 0; !charged_ && tries < max_tries; tries++) {
			const Amount lacking = cache_.budget_.charge(bytes);
			charged_ = !lacking;
			if (lacking && !cache_.registry_.make_room(cache_, lacking, tries == 0))
				tries = std::max(tries, max_tries - 2); // one last look
		}
		return charged_;
	}

	void refund()
	{
		if (std::exchange(charged_, false))
			cache_.budget_.refund(entry_->bytes());
	}

	// Registers, and on a shortage evicts more and more, from every cache, until nothing is
	// left.
	Result<vext_mr> reg(Range range) noexcept
	{
		constexpr int max_tries = 64;
		Amount wanted{range.pages().length(), 1};
		bool progress = true;
		for (int tries = 0;; tries++) {
			auto made = cache_.registrar_.reg(range, request_.access);
			if (made || !is_shortage(made.error()) || tries == max_tries)
				return made;
			// Another thread may have freed the last of it since we failed: try once
			// more.
			const bool had_progress = progress;
			progress = cache_.registry_.relieve_shortage(wanted, tries == 0);
			if (!progress && !had_progress)
				return made;
			if (tries && wanted.bytes < UINT64_MAX / 2)
				wanted = {2 * wanted.bytes, 2 * wanted.regions};
		}
	}

	// With the lock held: the entry is no longer this miss's to undo.
	Entry &adopt(const vext_mr &made, vext_mmu_watch *watch)
	{
		Entry &entry = *std::exchange(entry_, nullptr);
		entry.link.unlink();
		entry.handle->mr = made;
		entry.watch = watch;
		entry.budgeted = charged_;
		return entry;
	}

	const vext_mr *hand_out_uncached(Guard &guard, Entry &entry, vext_mr_bypass_reason reason)
	{
		entry.state = Entry::State::detached;
		entry.holds = 1;
		const bool first = count_bypass(cache_.stats_, reason);
		guard.unlock();
		log_bypass(cache_.label(), request_.range(), reason, first);
		return &entry.handle->mr;
	}

	// An event that was read before this has doomed the entry; a later one will retire it.
	const vext_mr *publish(const vext_mr &made, vext_mmu_watch *watch)
	{
		Guard guard(cache_.lock_);
		cache_.catch_up();
		Entry &entry = adopt(made, watch);
		if (entry.doomed)
			return hand_out_uncached(guard, entry, VEXT_MR_BYPASS_UNSTABLE);
		const bool others_missed = cache_.stats_.misses++ != misses_before_;

		// Threads that miss on one buffer at once leave one entry, not one each.
		if (Entry *twin = others_missed ? cache_.index_.find(request_) : nullptr) {
			cache_.holders_.hold(*twin);
			const Jobs::Job job(cache_.jobs_);
			cache_.release(guard, entry, false);
			return &twin->handle->mr;
		}

		entry.state = Entry::State::cached;
		cache_.holders_.hold(entry);
		cache_.clock_.add(entry);
		entry.handle->open();
		cache_.index_.insert(entry, cache_.clock_.entries());
		cache_.stats_.regions++;
		return &entry.handle->mr;
	}

	Cache &cache_;
	const Request request_;
	Entry *entry_;
	const uint64_t misses_before_ = cache_.stats_.misses;
	std::array<vext_mr, 2> pins_; // the monitor holds the last while it makes the next
	size_t pins_made_ = 0, pins_held_ = 0;
	int failure_ = 0;
	bool charged_ = false, no_room_ = false;
};

Result<const vext_mr *> Cache::get(const Request &request, bool settled)
{
	const bool cacheable = !(request.access & ~cacheable_access);
	Guard guard(lock_);
	if (cacheable && settled) {
		catch_up();
		if (Entry *entry = index_.find(request)) {
			holders_.hold(*entry);
			stats_.hits++;
			return &entry->handle->mr;
		}
	}
	if (request.flags & VEXT_MR_LOOKUP)
		return Error{ENOENT};

	Miss miss(*this, request);
	guard.unlock();
	if (!cacheable)
		return miss.uncached(VEXT_MR_BYPASS_ACCESS);
	return settled ? miss.watched() : miss.uncached(VEXT_MR_BYPASS_UNSTABLE);
}

} // namespace vext::cache
