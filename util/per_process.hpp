// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <atomic>
#include <memory>
#include <system_error>

#include "util/mapping.hpp"

namespace vext {

// The one T of this process. A forked child starts without one, even after a raw clone, so it never
// meets a lock that was held at the fork. A T is never destroyed: threads may use it during exit,
// and its address tells the objects that this process made from those that it inherited.
template <typename T> class PerProcess {
public:
	static T &get()
	{
		if (T *known = peek())
			return *known;
		Slot &home = slot();
		auto fresh = std::make_unique<Node>();
		T *winner = nullptr;
		// Pairs with the acquire in peek().
		if (!home.compare_exchange_strong(winner, &fresh->value, std::memory_order_acq_rel))
			return *winner;
		fresh->older = newest_.exchange(fresh.get());
		return fresh.release()->value;
	}

	// Null until get() has been called in this process.
	static T *peek() noexcept
	{
		// Pairs with the exchange in slot().
		const Slot *home = slot_.load(std::memory_order_acquire);
		return home ? home->load(std::memory_order_acquire) : nullptr;
	}

private:
	using Slot = std::atomic<T *>;

	// Chained, so that leak checkers can reach those of this process and of its ancestors.
	struct Node {
		T value;
		Node *older = nullptr;
	};

	static Slot &slot()
	{
		Slot *winner = slot_.load(std::memory_order_acquire);
		if (winner)
			return *winner;
		auto page = Mapping::wiped_on_fork(sizeof(Slot));
		if (!page)
			throw std::system_error(page.error().code, std::generic_category());
		Slot *fresh = new (page->addr()) Slot(nullptr);
		if (!slot_.compare_exchange_strong(winner, fresh, std::memory_order_acq_rel))
			return *winner;
		page->release();
		return *fresh;
	}

	static inline std::atomic<Slot *> slot_{nullptr};
	static inline std::atomic<Node *> newest_{nullptr};
};

} // namespace vext
