// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Random operations, with every result checked against a model that is a plain list.
#include <array>
#include <list>

#include "crew.hpp"
#include "util/range.hpp"

using namespace test;
using vext::Range;

namespace {

class Model {
public:
	void step(Random &random)
	{
		const size_t first = random() % pages;
		const size_t length = (1 + random() % std::min<size_t>(4, pages - first)) * page;
		const Range range = Range::of(buffer_.addr(first), length);
		const auto choice = random() % 100;
		if (choice < 55 && held_.size() < 8)
			get(range, random);
		else if (choice < 92)
			put(random);
		else if (choice < 99)
			change(range, random() % 4);
		else
			flush();
	}

	~Model()
	{
		report(cache_);
		REQUIRE(unstable_ < cache_.stats().misses);
		for (const Entry *entry : held_)
			cache_.put(entry->mr);
	}

private:
	static constexpr size_t pages = 24;

	struct Entry {
		const vext_mr *mr;
		Range range;
		unsigned access;
		bool exact, current;
		int holds;
	};

	static bool serves(const Entry &entry, Range range, unsigned access, bool exact)
	{
		return entry.current &&
		       (entry.access == access || (!access && entry.access == local)) &&
		       (exact ? entry.range == range : entry.range.contains(range));
	}

	void get(Range range, Random &random)
	{
		constexpr std::array<unsigned, 4> rights{0, local, remote_read, remote_write};
		const unsigned access = rights[random() % rights.size()];
		const unsigned flags = random() % 2 ? VEXT_MR_COVER : 0;
		const bool exact = access > local && !flags;
		range.start += random() % 2 * 64;
		const bool could_hit =
			std::any_of(entries_.begin(), entries_.end(), [&](const Entry &entry) {
				return serves(entry, range, access, exact);
			});

		stamp(range.addr(), range.length());
		const uint64_t regs = pins_.regs;
		const vext_mr *mr = cache_.get(range.addr(), range.length(), access, flags);
		REQUIRE(moves_current_bytes(*pins_.device, mr->lkey, range.addr(), range.length()));

		auto entry = entries_.end();
		if (pins_.regs == regs) {
			entry = std::find_if(entries_.begin(), entries_.end(),
					     [&](const Entry &each) { return each.mr == mr; });
			REQUIRE(entry != entries_.end() && serves(*entry, range, access, exact));
		} else {
			REQUIRE(!could_hit || !precise_);
			// The handle's last owner must be gone: if it was held, this is a fault.
			std::erase_if(entries_, [&](const Entry &each) {
				REQUIRE(each.mr != mr || !each.holds);
				return each.mr == mr;
			});
			// After a discard nothing there is kept until the watchdog is seen asleep.
			const uint64_t unstable =
				cache_.stats().bypasses_by_reason[VEXT_MR_BYPASS_UNSTABLE];
			const bool kept = std::exchange(unstable_, unstable) == unstable;
			const Range given = Range::of(mr->addr, mr->length);
			REQUIRE(mr->access == access &&
				(exact || !kept
					 ? given == range
					 : given.contains(range.pages()) && all_.contains(given)));
			// It takes the place of the idle ones of its kind that it covers.
			std::erase_if(entries_, [&](const Entry &each) {
				return kept && !exact && !each.exact && !each.holds &&
				       each.access == access && given.contains(each.range);
			});
			entry = entries_.insert(entries_.end(),
						{mr, given, access, exact, kept, 0});
		}
		entry->holds++;
		held_.push_back(&*entry);
	}

	void put(Random &random)
	{
		if (held_.empty())
			return;
		std::swap(held_[random() % held_.size()], held_.back());
		Entry &entry = *held_.back();
		held_.pop_back();

		uint64_t word = 0;
		REQUIRE(pins_.device->read(entry.mr->lkey, entry.range.addr(), sizeof(word),
					   &word));
		const bool current = cache_ops().is_current(cache_, entry.mr);
		REQUIRE(current == entry.current || (!current && !precise_));
		REQUIRE(!current || word == *static_cast<uint64_t *>(entry.range.addr()));

		entry.holds--;
		if (random() % 10) {
			cache_.put(entry.mr);
		} else {
			REQUIRE(cache_ops().revoke(cache_, entry.mr) ==
				(entry.holds ? EINPROGRESS : 0));
			entry.current = false;
		}
		forget_dead();
	}

	void change(Range range, size_t how)
	{
		constexpr int protection = PROT_READ | PROT_WRITE;
		constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
		REQUIRE(how != 0 ||
			cache_ops().invalidate(cache_, range.addr(), range.length()) == 0);
		REQUIRE(how != 1 || madvise(range.addr(), range.length(), MADV_DONTNEED) == 0);
		REQUIRE(how != 2 || munmap(range.addr(), range.length()) == 0);
		REQUIRE(how < 2 || mmap(range.addr(), range.length(), protection, flags, -1, 0) ==
					   range.addr());
		for (Entry &entry : entries_)
			entry.current &= !entry.range.overlaps(range);
		forget_dead();
	}

	void flush()
	{
		REQUIRE(!precise_ || cache_.stats().regions == count_current());
		REQUIRE(cache_ops().flush(cache_) == 0);
		std::erase_if(entries_, [](const Entry &entry) { return !entry.holds; });
		REQUIRE(pins_.live() == entries_.size());
		REQUIRE(cache_.stats().pinned_bytes == pins_.bytes);
	}

	size_t count_current() const
	{
		return static_cast<size_t>(
			std::count_if(entries_.begin(), entries_.end(),
				      [](const Entry &entry) { return entry.current; }));
	}

	void forget_dead()
	{
		std::erase_if(entries_,
			      [](const Entry &entry) { return !entry.current && !entry.holds; });
	}

	// The module may also report a change to a neighbour.
	const bool precise_ = monitor() == VEXT_MONITOR_USERFAULTFD;
	Buffer buffer_{pages * page};
	const Range all_ = Range::of(buffer_.addr(), buffer_.length());
	Pins pins_;
	Cache cache_{pins_,
		     {.flags = VEXT_MR_CACHE_ORDERED_UNMAPS | VEXT_MR_CACHE_KEEP_KEYS,
		      .max_bytes = UINT64_MAX}};
	uint64_t unstable_ = 0;
	std::list<Entry> entries_;
	std::vector<Entry *> held_;
};

} // namespace

TEST(random_operations_agree_with_the_model)
{
	admit_everything();
	Model model;
	run_crew(1, operations(200000), [&](size_t, Random &random) { model.step(random); });
}
