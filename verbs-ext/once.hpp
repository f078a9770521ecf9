// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Runs a driver's init once. Unlike std::call_once it refuses a wait that could never end, as when
// two inits look each other up, on one thread or on two.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace vext::ext {

class Once {
public:
	// Acquire: pairs with the store at the end of run(), so that what the body did is seen.
	bool done() const { return state_.load(std::memory_order_acquire) == finished; }

	// True once the body has run, here or elsewhere; false if it is waiting for the caller.
	// The body must not throw.
	bool run(const std::function<void()> &body);

private:
	bool waits_for(const Once *other) const;

	// Any other state is the ID of the process in which the body is running.
	static constexpr int32_t idle = 0;
	static constexpr int32_t finished = -1;

	std::atomic<int32_t> state_{idle};
	std::atomic<const Once *> needs_{nullptr}; // what the body is running or waiting for
};

} // namespace vext::ext
