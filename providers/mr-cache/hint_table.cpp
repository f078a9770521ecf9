// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "hint_table.hpp"

namespace vext::cache {
namespace {

void count_dropped(HintBucket &bucket, uint64_t change)
{
	const uint64_t tags = bucket.tags.load(std::memory_order_relaxed);
	if (tags < -HintBucket::one_dropped)
		bucket.tags.store(tags + change, std::memory_order_release);
}

} // namespace

HintTable::HintTable(std::atomic<HintView> &published) : published_(published)
{
	begin(page_size() / sizeof(HintBucket));
	publish();
}

void HintTable::begin(size_t buckets)
{
	auto memory = Mapping::create(buckets * sizeof(HintBucket));
	if (!memory)
		throw std::bad_alloc();
	view_ = {tables_.emplace_back(std::move(*memory)).addr(), buckets};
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
	published_.store(view_, std::memory_order_release);
	if (tables_.size() > 1) {
		const Range old = tables_[tables_.size() - 2].range();
		madvise(old.addr(), old.length(), MADV_DONTNEED);
	}
}

bool HintTable::put(HintBucket &bucket, uint64_t hash, uint32_t id)
{
	// Heavily overlapping entries share a hash. They must not push out everything else.
	constexpr int max_alike = 3;

	const uint64_t tags = bucket.tags.load(std::memory_order_relaxed);
	const Candidates vacant{&bucket, ~tags & HintBucket::tops};
	if (!vacant || std::popcount(view_.find(bucket, hash).matches) >= max_alike)
		return false;
	bucket.ids[vacant.slot()].store(id, std::memory_order_relaxed);
	bucket.tags.store(tags | view_.tag(hash) << (8 * vacant.slot()), std::memory_order_release);
	return true;
}

bool HintTable::take(HintBucket &bucket, uint64_t hash, uint32_t id)
{
	const uint64_t tags = bucket.tags.load(std::memory_order_relaxed);
	for (Candidates found = view_.find(bucket, hash); found; found.next()) {
		const size_t shift = 8 * found.slot();
		if (*found == id && (tags >> shift & 0xff) == view_.tag(hash)) {
			bucket.tags.store(tags & ~(uint64_t{0xff} << shift),
					  std::memory_order_release);
			return true;
		}
	}
	return false;
}

void HintTable::add(uint64_t hash, uint32_t id)
{
	wanted_++;
	if (put(view_.bucket(hash), hash, id))
		return;
	count_dropped(view_.bucket(hash), HintBucket::one_dropped);
	put(view_.spill_bucket(hash), hash, id);
}

void HintTable::remove(uint64_t hash, uint32_t id)
{
	wanted_--;
	if (take(view_.bucket(hash), hash, id))
		return;
	take(view_.spill_bucket(hash), hash, id);
	count_dropped(view_.bucket(hash), -HintBucket::one_dropped);
}

} // namespace vext::cache
