// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "index.hpp"

namespace vext::cache {
namespace {

// Within one page, every request starts in the page that the region starts in.
bool needs_granules(Range range)
{
	return range.pages().length() > page_size();
}

} // namespace

template <typename Visit> void Index::each_hash(Range range, uint32_t kind, Visit &&visit) const
{
	visit(start_hash(range.start, kind));
	if (kind & remote_rights)
		visit(exact_hash(range.start, range.length(), kind));
	if (!needs_granules(range))
		return;
	const uint64_t granule = 2 * level_of(range.length());
	for (uint64_t number = range.start / granule; number <= (range.end - 1) / granule; number++)
		visit(granule_hash(number * granule, granule - 1, kind));
}

template <typename Visit> void Index::each_hash(const Handle &handle, Visit &&visit) const
{
	const uint32_t pd = handle.peek_tag() & Handle::max_pd;
	const uint32_t kind = kind_of(handle.mr.access, pd), local = kind_of(0, pd);
	each_hash(handle.peek_range(), kind, visit);
	if (handle.peek_tag() & Handle::serves_local && kind != local)
		each_hash(handle.peek_range(), local, visit);
}

void Index::add_hints(const Handle &handle)
{
	each_hash(handle, [&](uint64_t hash) { hints_.add(hash, handle); });
}

void Index::count_level(const vext_mr &mr, int change)
{
	if (!needs_granules(Range::of(mr.addr, mr.length)))
		return;
	const uint64_t level = level_of(mr.length);
	int64_t &count = at_level_[static_cast<size_t>(std::countr_zero(level))];
	if (!count || !(count + change))
		levels_.fetch_xor(level, std::memory_order_relaxed);
	count += change;
}

void Index::erase(const Handle &handle)
{
	each_hash(handle, [&](uint64_t hash) { hints_.remove(hash, handle); });
	count_level(handle.mr, -1);
	only_ = nullptr;
	count_--;
}

} // namespace vext::cache
