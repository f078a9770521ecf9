// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A source knows how one kind of memory is watched and checked. It knows nothing of the store: a
// region is only a cookie to it. A new kind of memory is a new class beside HostSource, and a
// member of Sources.
#pragma once

#include <chrono>
#include <optional>

#include <infiniband/vext_mr_cache.h>

#include "util/range.hpp"

namespace vext::cache {

using Clock = std::chrono::steady_clock;

enum class Validity {
	current = 0,
	changed = ESTALE,
	unknown = EBUSY // nobody can tell just now
};

class Source {
public:
	// How a hit learns that its pages have changed.
	enum class Check : uint8_t {
		nothing, // it shows in HostSource::has_changes() as soon as it has taken effect
		probe,	 // it shows there after HostSource::probe()
		watch	 // it shows nowhere: confirm() examines the watch's memory
	};

	Check check() const { return check_; }

	struct Watched {
		void *watch = nullptr; // null if the source refused or the pin failed
		void *pin = nullptr;   // with a watch: the one pin that is left
		std::optional<vext_mr_bypass_reason> refusal;
	};

	// Starts watching and has the pinner pin, in an order that lets no change slip between the
	// two. The pinner may hold two pins at once. Without a watch, none is left. Under no lock.
	virtual Watched watch(Range pages, void *cookie, const vext_mmu_pinner &pinner) = 0;

	// Afterwards the cookie is not reported. Under no lock.
	virtual void unwatch(void *watch) = 0;

	// With Check::watch, called by hits, under no lock, while the watch's region is held. The
	// answer need only be true of the given bytes, which lie in the region. "Changed"
	// invalidates all of it.
	virtual Validity confirm(void *, Range) { return Validity::current; }

	// For device memory, whose timer calls it for each region: whether to go on keeping it.
	virtual bool is_worth_keeping(void *watch, Range range)
	{
		return confirm(watch, range) == Validity::current;
	}

protected:
	~Source() = default;

	Check check_ = Check::nothing; // set it before anything is watched
};

} // namespace vext::cache
