// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A value that is made on first use and then lasts as long as the process. Unlike a function's
// static it has no guard for a fork or the loader's lock to deadlock on, and no destructor: threads
// that race each make one, and the first to finish wins.
#pragma once

#include <atomic>
#include <memory>

namespace vext::ext {

template <typename T> class Published {
public:
	// Acquire: pairs with the exchange in get_or_make().
	T *get() const { return value_.load(std::memory_order_acquire); }

	template <typename Make> T &get_or_make(Make &&make)
	{
		T *winner = get();
		if (winner)
			return *winner;
		auto ours = std::make_unique<T>(make());
		// Pairs with get(), and with itself in a thread that loses.
		if (value_.compare_exchange_strong(winner, ours.get(), std::memory_order_acq_rel))
			return *ours.release();
		return *winner;
	}

private:
	std::atomic<T *> value_{nullptr};
};

} // namespace vext::ext
