#include "surroundings.hpp"

#include "providers/mmu-notify/pagemap.hpp"
#include "util/explain.hpp"
#include "util/maps_file.hpp"

namespace vext::cache {

Range Surroundings::mapping_at(uintptr_t address, bool &had_discard) const
{
	const HoldError unseen;
	iovec mapping{};
	reports_.ops().find_mapping(reports_.channel(), reinterpret_cast<void *>(address), &mapping,
				    &had_discard);
	return Range::of(mapping.iov_base, mapping.iov_len);
}

Range Surroundings::mapping_of(Range pages) const
{
	bool had_discard = false;
	const Range mapping = mapping_at(pages.start, had_discard);
	return mapping.contains(pages) ? mapping : Range();
}

// mincore would also count the zero page, a file's pages and those shared with a child, which a pin
// for writing copies.
uintptr_t Surroundings::reach(Range pages, uintptr_t limit) const
{
	using mmu::Pagemap;
	constexpr uint64_t ours = Pagemap::present | Pagemap::exclusive;
	bool had_discard = false;
	limit = std::min(limit, mapping_at(pages.end - 1, had_discard).end);
	Pagemap pagemap;
	if (had_discard || limit <= pages.end || pagemap.open_for_flags())
		return pages.end;
	std::array<uint64_t, 512> entries;
	for (uintptr_t end = pages.end;;) {
		const size_t count = std::min(entries.size(), (limit - end) / page_size());
		if (!count || !pagemap.read({end, end + count * page_size()}, entries.data()))
			return end;
		for (size_t i = 0; i < count; i++, end += page_size())
			if ((entries[i] & (ours | Pagemap::of_file)) != ours)
				return end;
	}
}

bool Surroundings::are_resident(Range wider, Range own)
{
	return is_resident({wider.start, own.start}) && is_resident({own.end, wider.end});
}

} // namespace vext::cache
