// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Keeps what a cache has pinned within its limits.
#pragma once

#include <atomic>

#include "limits.hpp"
#include "store/region.hpp"

namespace vext::cache {

// How much must be freed, or has been.
struct Amount {
	uint64_t bytes = 0, regions = 0;

	explicit operator bool() const { return bytes || regions; }
	bool covers(Amount other) const { return bytes >= other.bytes && regions >= other.regions; }
};

struct Tally {
	std::atomic<uint64_t> bytes{0}, regions{0};
};

// A region is charged before it is pinned and refunded when it is released. Thread safe.
class Budget {
public:
	// shared: the tally of the process.
	Budget(Limits limits, Tally &shared)
		: limits_(limits), bytes_(limits.bytes.shared ? shared.bytes : own_.bytes),
		  regions_(limits.regions.shared ? shared.regions : own_.regions)
	{
	}

	const Limits &limits() const { return limits_; }
	bool can_ever_fit(uint64_t bytes) const
	{
		return bytes <= limits_.bytes.max && limits_.regions.max;
	}

	static uint64_t bytes_of(const Region &region)
	{
		return region.account == Account::pinned_bytes ? region.range().pages().length()
							       : 0;
	}

	// For a region that can fit. If there is no room, says what is lacking.
	Amount charge(Region &region)
	{
		if (const uint64_t lacking = take(regions_, 1, limits_.regions.max))
			return {0, lacking};
		const uint64_t lacking = take(bytes_, bytes_of(region), limits_.bytes.max);
		if (lacking)
			regions_--;
		region.budgeted = !lacking;
		return {lacking, 0};
	}

	void refund(Region &region)
	{
		if (!std::exchange(region.budgeted, false))
			return;
		bytes_ -= bytes_of(region);
		regions_--;
	}

	// Whether what this budget lacks is counted together with other caches'.
	bool shares(Amount lacking) const
	{
		return lacking.bytes ? limits_.bytes.shared : limits_.regions.shared;
	}

private:
	static uint64_t take(std::atomic<uint64_t> &used, uint64_t wanted, uint64_t max)
	{
		for (uint64_t now = used;;) {
			if (now > max - wanted)
				return now - (max - wanted);
			if (used.compare_exchange_weak(now, now + wanted))
				return 0;
		}
	}

	const Limits limits_;
	Tally own_;
	std::atomic<uint64_t> &bytes_, &regions_;
};

} // namespace vext::cache
