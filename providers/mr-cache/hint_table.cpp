// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "hint_table.hpp"

namespace vext::cache {

HintTable::HintTable(Hints &hints) : hints_(hints)
{
	begin(page_size() / sizeof(Hints::Bucket));
	publish();
}

void HintTable::begin(size_t buckets)
{
	auto memory = Mapping::create(buckets * sizeof(Hints::Bucket));
	if (!memory)
		throw std::bad_alloc();
	const uintptr_t start = tables_.emplace_back(std::move(*memory)).range().start;
	table_ = start | (64 - Hints::tag_bits - static_cast<unsigned>(std::countr_zero(buckets)));
	buckets_ = buckets;
	wanted_ = 0;
}

bool HintTable::begin_larger() noexcept
{
	try {
		begin(2 * buckets_);
		return true;
	} catch (const std::bad_alloc &) {
		return false;
	}
}

void HintTable::publish()
{
	hints_.table_.store(table_, std::memory_order_release);
}

void HintTable::add(uint64_t hash, const Handle &handle)
{
	// Heavily overlapping entries share a hash. They must not push out everything else.
	constexpr int max_alike = 4;

	wanted_++;
	const auto [bucket, tag] = Hints::locate(table_, hash);
	const uint64_t tags = bucket->tags.load(std::memory_order_relaxed);
	const uint64_t vacant = ~tags & Hints::tops;
	if (!vacant || std::popcount(Hints::match(tags, tag)) >= max_alike)
		return;
	const auto slot = static_cast<size_t>(std::countr_zero(vacant)) / 8;
	bucket->slots[slot].store(&handle, std::memory_order_release);
	bucket->tags.store(tags | tag << (8 * slot), std::memory_order_release);
}

void HintTable::remove(uint64_t hash, const Handle &handle)
{
	wanted_--;
	Hints::Bucket &bucket = *Hints::locate(table_, hash).bucket;
	for (auto found = hints_.find(hash); found; found.next())
		if (&*found == &handle) {
			// The pointer stays, for a reader that has already seen the tag.
			const uint64_t tags = bucket.tags.load(std::memory_order_relaxed);
			bucket.tags.store(tags & ~(uint64_t{0xff} << (8 * found.slot())),
					  std::memory_order_release);
			return;
		}
}

} // namespace vext::cache
