// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "holders.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>

#include <bit>
#include <thread>

namespace vext::cache {
namespace {

bool membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0) == 0;
}

} // namespace

Holders::Holders(HolderTable &table, const EntryPool &pool)
	: table_(table), pool_(pool),
	  have_membarrier_(membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED))
{
}

Holders::~Holders()
{
	for (Holder *holder = newest(); holder;)
		delete std::exchange(holder, holder->older_);
}

// This thread's holder, with a count for the given entry. Null if it cannot have one.
Holder *Holders::mine(uint32_t id) noexcept
{
	const size_t slot = have_membarrier_ ? claim_thread_slot() : 0;
	if (!slot)
		return nullptr;
	Holder *holder = table_[slot].load(std::memory_order_relaxed);
	if (!holder) {
		holder = new (std::nothrow) Holder(pool_.handles());
		if (!holder)
			return nullptr;
		holder->older_ = newest();
		newest_.store(holder, std::memory_order_release);
		table_[slot].store(holder, std::memory_order_relaxed);
	}
	if (id < holder->capacity_)
		return holder;

	const size_t capacity =
		std::min<size_t>(std::bit_ceil(std::max(id + 1, 256U)), pool_.capacity());
	auto *counts = new (Holder::alignment, std::nothrow) Holder::Count[capacity];
	if (!counts)
		return nullptr;
	for (size_t i = 0; i < holder->capacity_; i++) {
		const Holder::Count &old = holder->counts_[i];
		counts[i].gets.store(old.gets.load(std::memory_order_relaxed),
				     std::memory_order_relaxed);
		counts[i].puts.store(old.puts.load(std::memory_order_relaxed),
				     std::memory_order_relaxed);
	}
	holder->counts_.reset(counts);
	holder->capacity_ = capacity;
	return holder;
}

void Holders::hold(Entry &entry) noexcept
{
	const uint32_t id = entry.handle->id;
	if (Holder *holder = mine(id)) {
		Holder::bump(holder->counts_[id].gets);
	} else {
		entry.holds++;
		entry.gets_at_last_look--; // so that it looks used all the same
	}
}

Holders::Usage Holders::usage(const Entry &entry) const
{
	const uint32_t id = entry.handle->id;
	uint32_t holds = entry.holds, gets = 0;
	for (const Holder *holder = newest(); holder; holder = holder->older_)
		if (id < holder->capacity_) {
			holds += holder->counts_[id].held();
			gets += holder->counts_[id].gets.load(std::memory_order_relaxed);
		}
	return {static_cast<int32_t>(holds), gets};
}

void Holders::quiesce()
{
	// A holder made after this look was made under the lock, after the keys were closed.
	const Holder *first = newest();
	if (!first ||
	    (!first->older_ && first == table_[thread_slot].load(std::memory_order_relaxed)))
		return;

	if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
		// A seccomp filter that came after open. No store stays unseen past a timer tick,
		// and a thread that has lost its holder uses the lock, so only this wait remains.
		have_membarrier_ = false;
		for (auto &slot : table_)
			slot.store(nullptr, std::memory_order_relaxed);
		std::this_thread::sleep_for(std::chrono::milliseconds(20));
	}

	for (const Holder *holder = first; holder; holder = holder->older_) {
		const Handle *handle = holder->inside_.load(std::memory_order_acquire);
		for (int spins = 0; handle && !handle->is_open() &&
				    holder->inside_.load(std::memory_order_acquire) == handle;
		     spins++)
			// It was preempted. Sleep, as it may have a lower priority than we have.
			if (spins > 100)
				std::this_thread::sleep_for(std::chrono::microseconds(20));
	}
}

int32_t Holders::fold(Entry &entry)
{
	const uint32_t id = entry.handle->id;
	for (Holder *holder = newest(); holder; holder = holder->older_) {
		if (id >= holder->capacity_)
			continue;
		Holder::Count &count = holder->counts_[id];
		if (const uint32_t held = count.held()) {
			entry.holds += held;
			count.puts.store(count.gets.load(std::memory_order_relaxed),
					 std::memory_order_relaxed);
		}
	}
	return static_cast<int32_t>(entry.holds);
}

uint64_t Holders::hits() const
{
	uint64_t total = 0;
	for (const Holder *holder = newest(); holder; holder = holder->older_)
		total += holder->hits_.load(std::memory_order_relaxed);
	return total;
}

} // namespace vext::cache
