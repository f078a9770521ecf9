// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Gets a userfaultfd to follow the mappings under a watch, decides whether its events can be
// trusted for them, and lets them go when no watch is left in them.
//
// It follows whole mappings, because a part would split them: the program's mremap would fail and
// vm.max_map_count would run out.
#pragma once

#include <array>

#include "patience.hpp"
#include "proc_maps.hpp"
#include "seams.hpp"
#include "userfaultfd.hpp"
#include "watches.hpp"

namespace vext::mmu {

// Every call is made without the monitor's lock, and none calls the allocator.
class FollowedMappings {
public:
	enum class Caller {
		client,
		reader // it never waits for a lock, whose holder may be waiting for the reader
	};

	// With an executable, the userfaultfd follows files, and the probe takes them for
	// anonymous.
	FollowedMappings(Watches &watches, const Executable &its_executable)
		: executable(its_executable), watches_(watches)
	{
	}

	const Executable executable;

	// Names a page that the monitor follows itself, and that is never let go. Call it first.
	void keep(Range page) { kept_ = page; }

	// In both of these, a watch of the pages must be in the table already. That keeps them from
	// being let go.

	// Whether one mapping that we follow holds them all. This is the quick way.
	bool follows(const Userfaultfd &uffd, Range pages);
	vext_mmu_refusal follow(const Userfaultfd &uffd, const ProcMaps &maps, Range pages,
				const IntervalNode &watch);

	// Lets go of some of the idle mappings that are due.
	void let_go(const Userfaultfd &uffd, const ProcMaps &maps, Caller caller);

	// Lets go of everything, for the reader. It calls read_events when it needs the events in
	// flight out of the way. With for_good, every later follow() fails.
	void let_go_of_all(const Userfaultfd &uffd, const ProcMaps &maps, bool for_good,
			   const std::function<void()> &read_events);

private:
	vext_mmu_refusal follow_mapping_at(const Userfaultfd &uffd, const ProcMaps &maps,
					   Range &rest, const IntervalNode &watch,
					   Patience &patience);
	vext_mmu_refusal check_access(const Userfaultfd &uffd, Range mapping, Range pages,
				      Patience &patience);
	bool fire_if_unfollowed(const Userfaultfd &uffd, const Vma &vma, const IntervalNode &watch,
				Patience &patience);
	Range follow_locks_parts(const Userfaultfd &uffd, const ProcMaps &maps, const Vma &vma,
				 const IntervalNode &watch, Patience &patience);
	bool make_room();
	bool may_follow(const Vma &vma);
	Time keep_until(Range mapping) const;
	bool let_go_of_one(const Userfaultfd &uffd, const ProcMaps &maps, Caller caller);
	std::array<Range, 2> without_kept(Range mapping) const;
	void record_growth(const Userfaultfd &uffd, uintptr_t old_end, Caller caller);

	Watches &watches_;
	MappingTable &table_ = watches_.table;
	Mutex &monitor_lock_ = watches_.lock;
	Range kept_;

	// The mapping that is being let go. It is set with the monitor's lock, and the flag is
	// cleared once the kernel has done it.
	Range leaving_;
	std::atomic<bool> is_leaving_{false};

	// Held while a mapping is followed or let go, and guards all below. It comes before the
	// monitor's lock.
	Mutex change_lock_;
	bool closed_ = false;
	bool any_followed_ = false;
	Range last_inaccessible_;
	Seams seams_;
	std::array<Range, 64> recently_let_go_{};
	size_t let_go_count_ = 0;
};

} // namespace vext::mmu
