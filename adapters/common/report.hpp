// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the adapters of one process show: to `vext stat`, with --stats and with --stats-file.
#pragma once

#include <optional>

#include "stats_line.hpp"
#include "util/mapping.hpp"

namespace vext::adapter {

// Why a registration was left to libibverbs.
enum class Pass {
	remote_rights,
	other_rights,
	not_by_address,
	own_cache,
	no_cache,
	count
};

// Thread safe.
class Report {
public:
	// All adapters get the same. A forked child has its own, and so reports only what it did
	// itself. The first call allocates, and may throw.
	static Report &get();
	Report();

	// Until the first of these, nothing is shown of that stack. Off is for good.
	void note_use(Stack stack, unsigned major = 0, unsigned minor = 0);
	void note_off(Stack stack);

	void count(Stack stack, Figure figure)
	{
		__atomic_fetch_add(&of(stack).counts[figure], 1, __ATOMIC_RELAXED);
		if (line_ && is_used(stack))
			line_->update(*figures_);
	}

	void count(Pass why) { passes_[static_cast<size_t>(why)]++; }

	bool is_used(Stack stack) { return __atomic_load_n(&of(stack).state, __ATOMIC_RELAXED); }

	void finish();

private:
	StackFigures &of(Stack stack) { return (*figures_)[static_cast<size_t>(stack)]; }
	void print(Stack stack);

	Figures unpublished_{};
	Figures *figures_ = &unpublished_;
	std::array<std::atomic<uint64_t>, static_cast<size_t>(Pass::count)> passes_{};
	KeptFd file_;
	std::optional<StatsLine> line_;
};

} // namespace vext::adapter
