// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The watches that have not fired, and our record of which addresses are followed.
//
// The record says which mappings can be let go, and saves looking one up at every watch. Nothing is
// trusted on its word alone: a mapping can grow in place without an event.
#pragma once

#include <boost/intrusive/set.hpp>

#include <chrono>
#include <optional>

#include "util/interval_set.hpp"
#include "util/slab.hpp"

namespace vext::mmu {

using Time = std::chrono::steady_clock::time_point;

// Every call but reserve() needs the monitor's lock, and neither allocates nor maps.
class MappingTable {
public:
	// Pages that no watch needs, and the time until which they are kept all the same.
	struct Idle {
		Range range;
		Time keep_until;
	};

	explicit MappingTable(size_t most_records) : most_records_(most_records) {}

	void add_watch(IntervalNode &watch);
	void remove_watch(IntervalNode &watch);
	IntervalNode *any_watch(Range pages) const { return watches_.any_overlapping(pages); }

	template <typename Accept> IntervalNode *find_watch(Range pages, Accept &&accept) const
	{
		return watches_.find_overlapping(pages, accept);
	}

	// The record of the mapping that these followed pages were most likely part of. If there is
	// none at them, it has grown upwards.
	Range record_for(Range pages) const;
	// Makes the records at these pages due as soon as they are idle.
	void stop_keeping(Range pages);

	// The record that holds this address, or an empty range.
	Range record_at(uintptr_t address) const;
	// Whether one record holds the pages, and their mapping was seen to be of a kind that we
	// trust after it was followed.
	bool is_trusted(Range pages) const;
	bool follows_any(Range pages) const { return records_.any_overlapping(pages); }
	void note_discard(Range pages);
	bool had_discard(Range pages) const;
	bool full() const { return record_count_ >= most_records_; }

	// Joins the records that it overlaps into one.
	void add(Range followed, Time keep_until = {}, bool trusted = false);

	// Takes these addresses out. If they lay in the middle of a record, it returns the range
	// that the record had, and otherwise an empty one.
	Range cut(Range gone, Time keep_below_until = {});

	// The one that is due first.
	std::optional<Idle> first_idle();

	// The reader cannot map memory, so room is made beforehand for the records that its events
	// may need: every piece of a mapping that is worth keeping has a watch.
	size_t room_wanted() const
	{
		return std::min(most_records_, record_count_ + watch_count_) + 128;
	}
	size_t room() const { return places_.size(); }
	// Without the lock, and on one thread at a time. Throws std::bad_alloc.
	void reserve(size_t records);

private:
	// What its parts inherit from a record.
	struct Notes {
		Time keep_until;
		bool trusted = false, had_discard = false;
	};
	struct Record : IntervalNode, Notes {
		bool operator<(const Record &other) const { return keep_until < other.keep_until; }

		boost::intrusive::set_member_hook<> idle_link;
		Record *next_free = nullptr;
	};
	using IdleSet = boost::intrusive::multiset<
		Record, boost::intrusive::member_hook<Record, boost::intrusive::set_member_hook<>,
						      &Record::idle_link>>;

	Record *any_record(Range pages) const;
	void insert(Range followed, Notes notes);
	void erase(Record &record);
	void find_idle(Range pages);

	const size_t most_records_;
	Slab<Record> places_;
	size_t places_used_ = 0;
	Record *free_ = nullptr;

	IntervalSet watches_;
	IntervalTree records_; // they never overlap
	IdleSet idle_;	       // those with no watch, and some that have got one again
	size_t watch_count_ = 0, record_count_ = 0;
};

} // namespace vext::mmu
