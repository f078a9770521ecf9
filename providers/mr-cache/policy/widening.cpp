#include "widening.hpp"

namespace vext::cache {
namespace {

constexpr uint64_t credit_for_a_byte = 4;

// So many misses in a row are a walk. Fewer may be buffers that happen to be neighbours.
constexpr uint8_t steps_of_a_walk = 3;

// The entry that these pages go on from, upwards, or null.
Region *continued_entry(Store &store, const Kind &kind, Range pages, bool &meets_entries)
{
	Region *last = nullptr;
	store.each_cached(kind, {pages.start - 1, pages.end}, [&](Region &each) {
		const Range range = each.range();
		meets_entries |= range.overlaps(pages);
		if (range.start <= pages.start && range.end < pages.end &&
		    (!last || range.end > last->range().end))
			last = &each;
	});
	return last;
}

} // namespace

Scope Widening::choose(Store &store, Store::Guard &guard, const Request &request, Range own,
		       uint64_t most, const Surroundings *surroundings)
{
	const Kind kind = request.kind(true);
	Scope scope{own, {own.start}};
	credit_ += credit_for_a_byte * own.length();

	if (Region *last = continued_entry(store, kind, own, scope.meets_entries)) {
		scope.walk = {last->walk.start, std::min(last->walk.steps, steps_of_a_walk)};
		last->walk.steps = 0; // so that its hits are counted once
		if (++scope.walk.steps >= steps_of_a_walk && surroundings) {
			// The hits since the walk's last miss were most likely of this one's size.
			credit_ += credit_for_a_byte * request.length * holds::hits(*last);
			const uintptr_t doubled = 2 * last->range().end - scope.walk.start;
			const uintptr_t limit = std::min<uint64_t>(
				doubled, own.start + std::min(credit_, most / 4));
			if (limit > own.end) {
				guard.unlock();
				scope.range.end = surroundings->reach(own, limit & -page_size());
				guard.lock();
				scope.meets_entries = true;
			}
		}
	}
	if (scope.meets_entries)
		store.each_cached(kind, scope.range, [&](const Region &each) {
			// Neighbours in a heap share a page. Merged, they would all end when it
			// shrinks.
			if (each.range().intersection(scope.range).length() <= page_size())
				return;
			const Range both{std::min(scope.range.start, each.range().start),
					 std::max(scope.range.end, each.range().end)};
			if (both.length() <= std::min(credit_, most))
				scope.range = both;
		});
	credit_ -= std::min<uint64_t>(credit_, scope.range.length());
	return scope;
}

} // namespace vext::cache
