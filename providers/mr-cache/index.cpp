// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "index.hpp"

namespace vext::cache {
namespace {

// Within one page, every request starts in the page that the entry starts in.
bool needs_granules(const Entry &entry)
{
	return entry.bytes() > page_size();
}

} // namespace

template <typename Visit> void Index::each_hash(const Entry &entry, Visit &&visit) const
{
	const Range range = entry.range();
	const uint32_t access = widest_access(entry.handle->mr.access);
	visit(lookup_.start_hash(range.start, access));
	if (access & remote_rights)
		visit(Lookup::exact_hash(range.start, range.length(), access));
	if (!needs_granules(entry))
		return;
	const unsigned level = Lookup::level_of(range.length());
	const unsigned shift = Lookup::granule_shift(level);
	for (uint64_t granule = range.start >> shift; granule <= (range.end - 1) >> shift;
	     granule++)
		visit(Lookup::granule_hash(granule, level, access));
}

void Index::add_hints(const Entry &entry)
{
	each_hash(entry, [&](uint64_t hash) { hints_.add(hash, *entry.handle); });
}

void Index::count_level(const Entry &entry, int change)
{
	if (!needs_granules(entry))
		return;
	const unsigned level = Lookup::level_of(entry.range().length());
	const bool was_used = at_level_[level];
	at_level_[level] += change;
	if (!was_used || !at_level_[level])
		lookup_.levels_.fetch_xor(1U << level, std::memory_order_relaxed);
}

void Index::insert(Entry &entry, const EntryList &all)
{
	lookup_.trees_[Lookup::kind_of(entry.handle->mr.access)].insert(entry);
	count_level(entry, 1);
	add_hints(entry);
	if (hints_.crowded() && hints_.begin_larger()) {
		for (const Entry &each : all)
			add_hints(each);
		hints_.publish();
	}
}

void Index::erase(Entry &entry)
{
	each_hash(entry, [&](uint64_t hash) { hints_.remove(hash, *entry.handle); });
	count_level(entry, -1);
	lookup_.trees_[Lookup::kind_of(entry.handle->mr.access)].erase(entry);
}

const Handle *Index::find(const Request &request) const
{
	return lookup_.search(request, [&](const Handle &handle) {
		return request.allows(handle.key.load(std::memory_order_relaxed)) &&
		       request.fits(handle.mr);
	});
}

Entry *Index::any_overlapping(Range range) const
{
	for (const IntervalTree &tree : lookup_.trees_)
		if (auto *node = tree.any_overlapping(range))
			return static_cast<Entry *>(node);
	return nullptr;
}

} // namespace vext::cache
