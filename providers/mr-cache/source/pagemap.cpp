#include "pagemap.hpp"

#include <linux/futex.h>

#include <span>
#include <vector>

#include "huge_pages.hpp"
#include "util/old_headers.hpp"

namespace vext::cache {
namespace {

using mmu::Pagemap;

// Whether an anonymous page is shared with a child matters, as the next write would replace it. Who
// else maps a file's page does not.
uint64_t essence(uint64_t entry)
{
	return entry & (Pagemap::present | Pagemap::of_file | Pagemap::frame |
			(entry & Pagemap::of_file ? 0 : Pagemap::exclusive));
}

// Takes the write faults that a registration for writing would, and changes no byte.
bool fault_for_writing(Range pages)
{
	if (!syscall(SYS_madvise, pages.start, pages.length(), MADV_POPULATE_WRITE))
		return true;
	// Before Linux 5.14 that advice is refused even for no bytes.
	if (!syscall(SYS_madvise, pages.start, 0L, MADV_POPULATE_WRITE))
		return false;
	int nobody = 0;
	for (uintptr_t page = pages.start; page < pages.end; page += page_size())
		if (syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0L, page,
			    FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_GT, 0x7ff)) < 0)
			return false;
	return true;
}

struct Frames final : Watch {
	Frames(std::shared_ptr<Pagemap> its_pagemap, Range its_pages)
		: Watch(Check::watch, true), pagemap(std::move(its_pagemap)), pages(its_pages),
		  entries(pages.length() / page_size())
	{
	}

	// False unless all are present.
	bool record()
	{
		const bool has_read = pagemap->read(pages, entries.data());
		uint64_t in_all = Pagemap::present;
		for (uint64_t &entry : entries) {
			in_all &= entry = essence(entry);
			has_files_pages |= (entry & Pagemap::of_file) != 0;
		}
		return has_read && in_all;
	}

	bool are_at(Range part) const
	{
		std::array<uint64_t, 512> now;
		for (size_t count = 0; !part.empty(); part.start += count * page_size()) {
			count = std::min(now.size(), part.length() / page_size());
			const auto pinned = std::span(entries).subspan(
				(part.start - pages.start) / page_size(), count);
			if (!pagemap->read({part.start, part.start + count * page_size()},
					   now.data()) ||
			    !std::equal(pinned.begin(), pinned.end(), now.begin(),
					[](uint64_t then, uint64_t entry) {
						return then == essence(entry);
					}))
				return false;
		}
		return true;
	}

	// A private mapping of a file has the frames of a shared one until it is written to. So the
	// same frames do not show that a write belongs in them.
	Validity confirm(Range bytes, uint32_t access) override
	{
		const KeepErrno keep_errno;
		const bool may_be_private = has_files_pages && access & IBV_ACCESS_LOCAL_WRITE;
		return (!may_be_private || fault_for_writing(bytes.pages())) &&
				       are_at(bytes.pages())
			       ? Validity::current
			       : Validity::changed;
	}

	// Of a large region it looks at one part in each round.
	bool is_worth_keeping(bool) override
	{
		const size_t most = 4096 * page_size();
		const Range part = pages.intersection(
			{pages.start + polled_to, pages.start + polled_to + most});
		polled_to = part.end == pages.end ? 0 : polled_to + most;
		return pagemap->is_still_allowed() && are_at(part);
	}

	const std::shared_ptr<Pagemap> pagemap;
	const Range pages;
	std::vector<uint64_t> entries;
	bool has_files_pages = false;
	size_t polled_to = 0;
};

} // namespace

std::shared_ptr<Pagemap> PagemapSource::open()
{
	std::unique_lock guard(lock_);
	auto pagemap = pagemap_.lock();
	guard.unlock();
	if (pagemap && pagemap->is_still_allowed())
		return pagemap;
	pagemap = std::make_shared<Pagemap>();
	if (pagemap->open() || !pagemap->is_still_allowed())
		return nullptr;
	std::weak_ptr<Pagemap> freed_after_unlock = pagemap;
	guard.lock();
	pagemap_.swap(freed_after_unlock);
	guard.unlock();
	return pagemap;
}

// Read, pin, read again. A pin itself replaces pages that are absent or shared with a child, so a
// second is made while the first is held.
Pinned PagemapSource::watch_and_pin(Pinner &pinner)
{
	const Range pages = pinner.range.pages();
	auto pagemap = open();
	if (!pagemap)
		return VEXT_MR_BYPASS_NO_MONITOR;
	if (has_huge_pages(pages))
		return VEXT_MR_BYPASS_MEMORY_KIND;
	// Before the room for its frames is allocated.
	if (syscall(SYS_msync, pages.start, pages.length(), MS_ASYNC))
		return VEXT_MR_BYPASS_UNMAPPED;
	auto frames = std::make_shared<Frames>(std::move(pagemap), pages);

	std::optional<vext_mr> last;
	Refusal refusal = VEXT_MR_BYPASS_UNSTABLE;
	for (int tries = 0; tries < 4; tries++) {
		const bool all_present = frames->record();
		// A device's memory has been pinned, and the CPU has no page there.
		if (last && !all_present) {
			refusal = VEXT_MR_BYPASS_DEVICE_MEMORY;
			break;
		}
		Pinned pinned = pinner.pin(nullptr);
		const bool had_one = last.has_value();
		if (had_one)
			pinner.unpin(*last);
		last = pinned.mr;
		// There may be room for only one.
		if (!last && !had_one)
			return pinned;
		if (last && all_present && frames->are_at(pages)) {
			pinned.watch = std::move(frames);
			return pinned;
		}
	}
	if (last)
		pinner.unpin(*last);
	return *refusal;
}

} // namespace vext::cache
