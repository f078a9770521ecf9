// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The ranges that the program has taken rights from. libibverbs may now refuse to register them, so
// a kept MR must not serve them.
//
// mprotect comes from allocators and signal handlers, where nothing can be deregistered. So it only
// leaves its range here, and each PD catches up before it next lends an MR.
#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "util/range.hpp"
#include "util/thread.hpp"

namespace vext::preload {

inline Range everything()
{
	return {1, -page_size()};
}

class Protections {
public:
	uint64_t count() const { return count_; }

	void add(Range range)
	{
		const DeferSignals defer_signals;
		const std::lock_guard guard(lock_);
		latest_[count_ % latest_.size()] = range;
		count_++;
	}

	// Visits those that have come since `seen`, and then moves that on.
	template <typename Visit> void catch_up(std::atomic<uint64_t> &seen, Visit &&visit)
	{
		for (uint64_t next = seen, end = count_; next < end; seen = next) {
			const DeferSignals defer_signals;
			std::unique_lock guard(lock_);
			const bool overrun = count_ - next > latest_.size();
			const Range range = overrun ? everything() : latest_[next % latest_.size()];
			next = overrun ? count_.load() : next + 1;
			guard.unlock();
			visit(range);
		}
	}

private:
	std::mutex lock_;
	std::atomic<uint64_t> count_{0};
	std::array<Range, 256> latest_;
};

} // namespace vext::preload
