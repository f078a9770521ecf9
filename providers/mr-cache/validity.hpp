// The one validity check. Every hit passes it before it is returned, and it is all of is_current.
//
// First the handle's Check makes sure that every change that has taken effect has been reported.
// Those reports are then applied, which takes each changed region out of the cache. So one that is
// still cached afterwards has had no change.
#pragma once

#include "parts.hpp"

namespace vext::cache {

// What the probes of one call have found. An answer stands for every change before the call began,
// so a batch need ask only once about each mapping.
class Probes {
public:
	// at_stake: how many registrations it would cost the call to get no answer. With 0, it
	// waits as long as it may.
	explicit Probes(size_t at_stake = 1) : at_stake_(at_stake), asks_widely_(at_stake > 1) {}

	// False if nobody can tell just now.
	[[gnu::always_inline]] bool ask(const Parts &parts, const Handle &handle, Range bytes)
	{
		if (gave_up_)
			return false;
		for (size_t i = std::min(count_, confirmed_.size()); i--;)
			if (Range::of(confirmed_[i].iov_base, confirmed_[i].iov_len)
				    .contains(bytes))
				return true;

		iovec more;
		iovec *const wanted = asks_widely_ ? &more : nullptr;
		if (!parts.reports.probe(bytes, 0, wanted)) [[unlikely]]
			gave_up_ = !parts.reports.probe(bytes, time_to_wait(parts, handle), wanted);
		if (wanted && !gave_up_) {
			confirmed_[count_++ % confirmed_.size()] = more;
			// Asking in vain takes a second probe, so it is not tried again.
			asks_widely_ = more.iov_len;
		}
		return !gave_up_;
	}

private:
	// Waiting must not take longer than registering would.
	uint64_t time_to_wait(const Parts &parts, const Handle &handle) const
	{
		const uint64_t pin_ns = Chunk::region_of(handle).pin_ns;
		return parts.admissions[0].is_on() && at_stake_ ? at_stake_ * pin_ns : UINT64_MAX;
	}

	const size_t at_stake_;
	bool asks_widely_, gave_up_ = false;
	size_t count_ = 0;
	std::array<iovec, 64> confirmed_; // not zeroed, as every hit would pay for that
};

// Applies the reports so far, and a change that a watch has found. False if this thread may not
// take the lock.
[[gnu::noinline]] inline bool apply_changes(Parts &parts, Region *changed = nullptr)
{
	if (interrupted_a_lock())
		return false;
	const auto guard = parts.store.lock();
	parts.invalidator.catch_up();
	if (changed) {
		parts.invalidator.invalidate(*changed, VEXT_MR_INVALIDATED_CHANGED);
		parts.releaser.leave_dead_to_reaper();
	}
	return true;
}

// The caller holds the handle, and will use these of its bytes with these rights.
[[gnu::always_inline]] inline Validity validate(Parts &parts, const Handle &handle, Range bytes,
						uint32_t access, Probes &probes)
{
	// First too, as examining memory that has gone takes longest.
	if (parts.reports.any() && !apply_changes(parts))
		return Validity::unknown;
	const Check check = handle.check();
	if (check == Check::probe && !probes.ask(parts, handle, bytes))
		return Validity::unknown;
	if (check == Check::watch) {
		Region &region = Chunk::region_of(handle);
		const Validity answer = region.watch->confirm(bytes, access);
		if (answer == Validity::changed)
			apply_changes(parts, &region);
		if (answer != Validity::current)
			return answer;
	}
	if (parts.reports.any() && !apply_changes(parts))
		return Validity::unknown;
	return handle.check() == Check::not_cached ? Validity::changed : Validity::current;
}

// The case in which the check has nothing to ask and nothing to apply.
[[gnu::always_inline]] inline bool is_plainly_current(const Reports &reports, const Handle &handle)
{
	if (reports.any()) [[unlikely]]
		return false;
	const Check check = handle.check();
	if (check == Check::nothing) [[likely]]
		return true;
	// The first look came before is_settled(), so it does not count.
	return check == Check::probe && reports.is_settled() && !reports.any() &&
	       handle.check() == Check::probe;
}

} // namespace vext::cache
