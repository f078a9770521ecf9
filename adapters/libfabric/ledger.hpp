// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Decides which of its registrations libfabric may keep and use.
//
// libfabric pins and then subscribes, so a watch made in subscribe may have missed a change. The
// first subscription of a range therefore starts a watch and is turned down, which leaves that
// registration uncached. A later one is accepted if the watch is older than its pin.
//
// libfabric names an entry by its range alone, and each domain may have one of that range. So when
// a watch ends, its range is turned down until libfabric has been told to drop them all.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <optional>

#include <infiniband/vext_libfabric.h>

#include "channel.hpp"
#include "control.hpp"
#include "providers/mmu-notify/admission.hpp"
#include "util/fork_tracking.hpp"
#include "util/kept_fd.hpp"
#include "util/range.hpp"

namespace vext::fabric {

// Thread safe. It never calls libfabric, so it may be called with libfabric's locks held.
//
// Only subscribe allocates, and nothing that the notifier's thread calls frees. That thread could
// be held up in the program's allocator, by a thread that is itself waiting in fi_mr_reg.
class Ledger {
public:
	Ledger(Channel channel, Doorbell bell, size_t max_watches, Count count);

	// libfabric's three questions, each on the thread that is registering.
	int subscribe(Range range);
	void unsubscribe(Range range);
	bool valid(Range range);

	// A range whose entries libfabric must be told to drop. It stays first until dropped().
	std::optional<Range> first_condemned();
	void dropped();

	// One of these is readable when first_condemned() may have a new answer. Ask before each
	// poll: a descriptor turns to -1 when the program has closed it.
	int event_fd();
	const Doorbell &bell() const { return bell_; }

	vext_libfabric_stats stats();

private:
	struct Record;
	using List = std::list<Record>;
	struct Record {
		Range range;
		List *list = nullptr;		 // the one that it is in
		vext_mmu_watch *watch = nullptr; // stays after it has fired; ends with the channel
		uint64_t watched_at = 0;
		uint64_t hits = 0;
		std::chrono::nanoseconds watching{}; // what starting the watch took
		uint64_t entries = 0;		     // never fewer than libfabric has
	};
	using Place = List::iterator;
	using Key = std::pair<uintptr_t, uintptr_t>;

	static Key key(Range range) { return {range.start, range.end}; }
	const vext_mmu_notify_ops &ops() const { return *channel_.get_deleter().ops; }
	size_t watches() const { return idle_.size() + backing_.size(); }

	std::optional<Place> find(Range range);
	static void move_to_end(List &list, Place record);
	int admit(Range range, uint64_t pinned_after);
	int start_watch(Range range);
	void unwatch(Record &record);
	void retire(Place record);
	void end_oldest_watch(List &list);
	void free_spent();
	void make_room();
	bool apply_events();

	const Channel channel_;
	const std::optional<FileIdentity> event_file_;
	const Doorbell bell_;
	const size_t max_watches_;
	const Count count_;
	ForkTracker fork_tracking_;

	// Guards the rest. Held from reading an event until it is applied, so that whoever finds
	// the channel empty also finds the records right. Taken inside libfabric's lock.
	std::mutex lock_;
	std::map<Key, Place> records_;
	// Each is oldest first.
	List idle_;	       // watched, with no entry
	List backing_;	       // watched, and libfabric may have entries
	List condemned_;       // not watched, and libfabric may have entries
	List spent_;	       // not watched, with no entry, and waiting to be freed
	Range turned_down_;    // by the last subscribe, unless another call has come since
	uint64_t applied_ = 0; // the generation whose events have been applied
	mmu::Admission admission_ = mmu::Admission::for_a_stack();
	vext_libfabric_stats stats_{};
};

} // namespace vext::fabric
