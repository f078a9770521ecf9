// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "hint_table.hpp"

namespace vext::cache {

HintTable::HintTable()
{
	if (!begin(256))
		throw std::bad_alloc();
	publish();
}

bool HintTable::begin(size_t slots) noexcept
{
	auto memory = Mapping::unlocked(HintView::bytes_for(slots));
	if (!memory)
		return false;
	view_ = {memory->addr(), slots};
	tables_[table_count_++] = std::move(*memory);
	wanted_ = 0;
	return true;
}

void HintTable::publish()
{
	published_.store(view_, std::memory_order_release);
	if (table_count_ > 1) {
		const Range old = tables_[table_count_ - 2].range();
		madvise(old.addr(), old.length(), MADV_DONTNEED);
	}
}

void HintTable::add(uint64_t hash, const Handle &handle)
{
	// Regions that overlap heavily share a hash. They must not push out everything else.
	constexpr size_t max_alike = 4;

	wanted_++;
	std::atomic<Hint> *vacant = nullptr;
	size_t alike = 0;
	for (size_t number = HintView::line; number--;) {
		alike += view_.load(hash, number).matches(hash);
		if (view_.load(hash, number) == Hint())
			vacant = &view_.slot(hash, number);
	}
	if (vacant && alike < max_alike)
		vacant->store({hash, handle}, std::memory_order_release);
	else
		view_.dropped(hash)++;
}

void HintTable::remove(uint64_t hash, const Handle &handle)
{
	wanted_--;
	for (size_t number = 0; number < HintView::line; number++)
		if (view_.load(hash, number) == Hint(hash, handle))
			return view_.slot(hash, number).store({}, std::memory_order_relaxed);
	view_.dropped(hash)--;
}

} // namespace vext::cache
