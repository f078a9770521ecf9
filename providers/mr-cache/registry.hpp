// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The caches of this process: finds them by name, and lets one make room in another.
#pragma once

#include <list>

#include "cache.hpp"

namespace vext::cache {

class Registry {
public:
	Result<vext_mr_cache *> open(const Options &options);
	int close(Cache &cache);

	Tally &tally() { return tally_; }

	// These run registrars' callbacks, so call them under no lock. Each says whether it may
	// have freed anything. With dead_first, live entries are spared if dead ones could be
	// released.

	// For a cache that has reached a limit.
	bool make_room(Cache &cache, Amount lacking, bool dead_first) noexcept;
	// For a registration that failed for lack of resources.
	bool relieve_shortage(Amount wanted, bool dead_first) noexcept;

private:
	struct Member {
		std::unique_ptr<Cache> cache;
		size_t opens = 1;    // 0 once it is closing
		size_t visitors = 0; // other threads that are evicting from it
	};

	template <typename Wants, typename Visit> bool visit_each(Wants &&wants, Visit &&visit);
	bool wait_for_closing();

	std::mutex lock_; // guards the members, but not their caches; held for no callback
	std::condition_variable left_;
	std::list<Member> members_;
	Jobs closing_;
	Tally tally_;
};

} // namespace vext::cache
