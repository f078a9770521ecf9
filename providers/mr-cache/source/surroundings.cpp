#include "surroundings.hpp"

#include "providers/mmu-notify/pagemap.hpp"
#include "util/explain.hpp"

namespace vext::cache {
namespace {

using mmu::Pagemap;

// The first of the pages whose entry does not have these values in the masked bits, or their end.
// Unlike mincore, the pagemap tells whose a page is, and a service's seccomp filter allows it.
uintptr_t end_of_run(const Pagemap &pagemap, Range pages, uint64_t mask, uint64_t wanted)
{
	std::array<uint64_t, 512> entries;
	for (uintptr_t end = pages.start;;) {
		const size_t count = std::min(entries.size(), (pages.end - end) / page_size());
		if (!count || !pagemap.read({end, end + count * page_size()}, entries.data()))
			return end;
		for (size_t i = 0; i < count; i++, end += page_size())
			if ((entries[i] & mask) != wanted)
				return end;
	}
}

} // namespace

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

// A pin for writing would copy the zero page, a file's page, and one that a child shares.
uintptr_t Surroundings::reach(Range pages, uintptr_t limit) const
{
	constexpr uint64_t ours = Pagemap::present | Pagemap::exclusive;
	bool had_discard = false;
	limit = std::min(limit, mapping_at(pages.end - 1, had_discard).end);
	Pagemap pagemap;
	if (had_discard || limit <= pages.end || pagemap.open_for_flags())
		return pages.end;
	return end_of_run(pagemap, {pages.end, limit}, ours | Pagemap::of_file, ours);
}

bool Surroundings::are_resident(Range wider, Range own)
{
	Pagemap pagemap;
	const auto is_present = [&](Range pages) {
		return end_of_run(pagemap, pages, Pagemap::present, Pagemap::present) == pages.end;
	};
	return !pagemap.open_for_flags() && is_present({wider.start, own.start}) &&
	       is_present({own.end, wider.end});
}

} // namespace vext::cache
