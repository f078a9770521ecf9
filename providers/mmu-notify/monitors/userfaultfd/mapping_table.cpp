// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "mapping_table.hpp"

namespace vext::mmu {

void MappingTable::add_watch(IntervalNode &watch)
{
	watches_.insert(watch);
	watch_count_++;
}

void MappingTable::remove_watch(IntervalNode &watch)
{
	watches_.erase(watch);
	watch_count_--;
	find_idle(watch.range());
}

Range MappingTable::record_at(uintptr_t address) const
{
	const Record *record = any_record({address, address + 1});
	return record ? record->range() : Range();
}

bool MappingTable::is_trusted(Range pages) const
{
	const Record *record = any_record(pages);
	return record && record->trusted && record->range().contains(pages);
}

void MappingTable::note_discard(Range pages)
{
	if (Record *record = any_record(pages))
		record->had_discard = true;
}

bool MappingTable::had_discard(Range pages) const
{
	return records_.find_overlapping(pages, [](const IntervalNode &node) {
		return static_cast<const Record &>(node).had_discard;
	});
}

Range MappingTable::record_for(Range pages) const
{
	Range highest;
	while (const Record *record = any_record({highest.end, pages.end}))
		highest = record->range();
	return highest;
}

void MappingTable::stop_keeping(Range pages)
{
	Record *record = any_record(pages);
	if (!record)
		return;
	const Range whole = record->range();
	const Notes notes{{}, record->trusted, record->had_discard};
	erase(*record);
	insert(whole, notes);
	stop_keeping({pages.start, whole.start});
	stop_keeping({whole.end, pages.end});
}

void MappingTable::add(Range followed, Time keep_until, bool trusted)
{
	bool had_discard = false;
	while (Record *record = any_record(followed)) {
		had_discard |= record->had_discard;
		trusted = trusted && (record->trusted || followed.contains(record->range()));
		followed = {std::min(followed.start, record->range().start),
			    std::max(followed.end, record->range().end)};
		keep_until = std::max(keep_until, record->keep_until);
		erase(*record);
	}
	insert(followed, {keep_until, trusted, had_discard});
}

Range MappingTable::cut(Range gone, Time keep_below_until)
{
	while (Record *record = any_record(gone)) {
		const Range whole = record->range();
		const Range below{whole.start, gone.start}, above{gone.end, whole.end};
		Notes notes = *record;
		erase(*record);
		insert(above, notes);
		if (above.empty())
			notes.keep_until = std::max(notes.keep_until, keep_below_until);
		insert(below, notes);
		if (!below.empty() && !above.empty())
			return whole;
	}
	return {};
}

std::optional<MappingTable::Idle> MappingTable::first_idle()
{
	for (; !idle_.empty(); idle_.erase(idle_.begin()))
		if (const Record &record = *idle_.begin(); !any_watch(record.range()))
			return Idle{record.range(), record.keep_until};
	return {};
}

void MappingTable::reserve(size_t records)
{
	while (places_.size() < records)
		places_.append();
}

MappingTable::Record *MappingTable::any_record(Range pages) const
{
	return pages.empty() ? nullptr : static_cast<Record *>(records_.any_overlapping(pages));
}

// With no room for its record, a mapping stays followed until the monitor stops.
void MappingTable::insert(Range followed, Notes notes)
{
	if (followed.empty() || (!free_ && places_used_ == places_.size()))
		return;
	Record *place = free_ ? std::exchange(free_, free_->next_free) : &places_[places_used_++];
	Record &record = *new (place) Record();
	record.set_range(followed);
	static_cast<Notes &>(record) = notes;
	records_.insert(record);
	record_count_++;
	if (!any_watch(followed))
		idle_.insert(record);
}

void MappingTable::erase(Record &record)
{
	if (record.idle_link.is_linked())
		idle_.erase(idle_.iterator_to(record));
	records_.erase(record);
	record_count_--;
	record.next_free = std::exchange(free_, &record);
}

void MappingTable::find_idle(Range pages)
{
	Record *record = any_record(pages);
	if (!record)
		return;
	if (!record->idle_link.is_linked() && !any_watch(record->range()))
		idle_.insert(*record);
	find_idle({pages.start, record->range().start});
	find_idle({record->range().end, pages.end});
}

} // namespace vext::mmu
