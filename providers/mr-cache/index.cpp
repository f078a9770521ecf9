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
	const uint64_t level = Lookup::level_of(range.length()), granule = 2 * level;
	for (uint64_t number = range.start / granule; number <= (range.end - 1) / granule; number++)
		visit(Lookup::granule_hash(number * granule, granule - 1, access));
}

void Index::add_hints(const Entry &entry)
{
	each_hash(entry, [&](uint64_t hash) { hints_.add(hash, entry.handle->id); });
}

void Index::count_level(const Entry &entry, int change)
{
	if (!needs_granules(entry))
		return;
	const uint64_t level = Lookup::level_of(entry.range().length());
	int64_t &count = at_level_[static_cast<size_t>(std::countr_zero(level))];
	if (!count || !(count + change))
		lookup_.levels_.fetch_xor(level, std::memory_order_relaxed);
	count += change;
}

void Index::insert(Entry &entry, const EntryList &all)
{
	lookup_.sets_[Lookup::kind_of(entry.handle->mr.access)].insert(entry);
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
	each_hash(entry, [&](uint64_t hash) { hints_.remove(hash, entry.handle->id); });
	count_level(entry, -1);
	lookup_.sets_[Lookup::kind_of(entry.handle->mr.access)].erase(entry);
}

Entry *Index::find(const Request &request) const
{
	Entry *found = nullptr;
	const bool any = lookup_.search(request, [&](uint32_t id) {
		found = &pool_[id];
		return found->handle->is_open() && request.allows(found->handle->mr.access) &&
		       request.fits(found->handle->mr);
	});
	return any ? found : nullptr;
}

Entry *Index::any_overlapping(Range range) const
{
	for (const IntervalSet &set : lookup_.sets_)
		if (auto *node = set.any_overlapping(range))
			return static_cast<Entry *>(node);
	return nullptr;
}

} // namespace vext::cache
