// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The one validity check. Every hit passes it before it is returned, and it is all of is_current.
//
// The handle's source confirms that every change that has taken effect has been reported. Those
// reports are then applied, which takes each changed region's registrations out of the cache. So
// one that is still cached afterwards has had no change.
#pragma once

#include "policy/reclaimer.hpp"

namespace vext::cache {

// What the probes of one call have found. An answer stands for every change before the call began,
// so a batch need ask only once about each mapping.
class Probes {
public:
	// at_stake: how many registrations it would cost the call to get no answer. With 0, it
	// waits as long as it may.
	explicit Probes(size_t at_stake = 1) : at_stake_(at_stake), asks_widely_(at_stake > 1) {}

	[[gnu::always_inline]] Validity ask(const HostSource &host, const Handle &handle,
					    Range bytes)
	{
		if (gave_up_)
			return Validity::unknown;
		for (size_t i = std::min(count_, confirmed_.size()); i--;)
			if (Range::of(confirmed_[i].iov_base, confirmed_[i].iov_len)
				    .contains(bytes))
				return Validity::current;

		iovec more;
		iovec *const wanted = asks_widely_ ? &more : nullptr;
		if (host.probe(bytes, 0, wanted) != Validity::current) [[unlikely]]
			gave_up_ = host.probe(bytes, time_to_wait(host, handle), wanted) !=
				   Validity::current;
		if (gave_up_)
			return Validity::unknown;
		if (wanted) {
			confirmed_[count_++ % confirmed_.size()] = more;
			// Asking in vain takes a second probe, so it is not tried again.
			asks_widely_ = more.iov_len;
		}
		return Validity::current;
	}

private:
	// Waiting must not take longer than registering would.
	uint64_t time_to_wait(const HostSource &host, const Handle &handle) const
	{
		const uint64_t pin_ns = Chunk::registration_of(handle).pin_ns;
		return host.has_admission() && at_stake_ ? at_stake_ * pin_ns : UINT64_MAX;
	}

	const size_t at_stake_;
	bool asks_widely_, gave_up_ = false;
	size_t count_ = 0;
	std::array<iovec, 64> confirmed_; // not zeroed, as every hit would pay for that
};

// The caller holds the handle, and will use these of its bytes.
[[gnu::always_inline]] inline Validity check_validity(const Handle &handle, Range bytes,
						      const HostSource &host, Reclaimer &reclaimer,
						      Probes &probes)
{
	// First too, as examining memory that has gone takes longest.
	if (host.has_changes() && !reclaimer.catch_up())
		return Validity::unknown;
	Source *source = handle.cached_by();
	if (!source)
		return Validity::changed;
	if (source->check() == Source::Check::probe) {
		if (probes.ask(host, handle, bytes) != Validity::current)
			return Validity::unknown;
	} else if (source->check() == Source::Check::watch) {
		Region &region = *Chunk::registration_of(handle).region;
		const Validity answer = source->confirm(region.watch, bytes);
		if (answer == Validity::changed)
			reclaimer.invalidate(region);
		if (answer != Validity::current)
			return answer;
	}
	if (host.has_changes() && !reclaimer.catch_up())
		return Validity::unknown;
	return handle.cached_by() ? Validity::current : Validity::changed;
}

// The case in which the check has nothing to ask and nothing to apply, so that it can be inlined.
[[gnu::always_inline]] inline bool is_plainly_current(const Handle &handle, const HostSource &host)
{
	if (host.has_changes()) [[unlikely]]
		return false;
	const Source *source = handle.cached_by();
	if (!source) [[unlikely]]
		return false;
	if (source->check() == Source::Check::nothing) [[likely]]
		return true;
	// The first look came before is_settled(), so it does not count.
	return source->check() == Source::Check::probe && host.is_settled() &&
	       !host.has_changes() && handle.cached_by();
}

} // namespace vext::cache
