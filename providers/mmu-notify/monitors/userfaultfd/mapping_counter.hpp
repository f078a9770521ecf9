// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Spares the gate, with vext-bpf's count of this address space's mapping calls.
//
// An unread event can mislead a get only once its address has been mapped again. So the gate need
// not be asked while the count is what it was at a time when the gate was open.
//
// A silent call, such as shmat(SHM_REMAP), has no event, and only the probe of the very pages finds
// what it did. Nothing says when it has ended, so after one the count is never settled again.
#pragma once

#include "monitors/monitor.hpp"
#include "providers/mmu-notify/counter/counter.hpp"
#include "reader_link.hpp"

namespace vext::mmu {

class MappingCounter {
public:
	// Before any other call. Without a counter that can be trusted, it says why in the log, and
	// the count is never settled.
	void start(ReaderLink &reader);

	Monitor::MappingCalls calls() const { return {count_, &settled_at_, count_ != &no_count_}; }

	bool is_settled() const
	{
		return __atomic_load_n(count_, __ATOMIC_ACQUIRE) ==
		       __atomic_load_n(&settled_at_, __ATOMIC_ACQUIRE);
	}

	// For a client that has had to ask the gate. True if it must wake the reader, which then
	// calls settle(). That costs as much as several visits to the gate, and is in vain while
	// mapping calls keep coming, so the count must first have stood still for a while.
	bool note_visit_to_gate()
	{
		constexpr uint64_t visits_at_rest = 32;
		if (count_ == &no_count_ || spoilt_.load(std::memory_order_relaxed))
			return false;
		const uint64_t count = __atomic_load_n(count_, __ATOMIC_RELAXED);
		if (last_seen_.exchange(count, std::memory_order_relaxed) != count)
			visits_.store(0, std::memory_order_relaxed);
		return ++visits_ % visits_at_rest == 0 && !wanted_.exchange(true);
	}

	// On the reader's thread, as no client may wait for the mmap lock. is_quiet waits for the
	// mapping calls that are running, and then tells whether the gate is open.
	template <typename IsQuiet> void settle(IsQuiet &&is_quiet)
	{
		if (!wanted_.exchange(false))
			return;
		// First, so that the answer covers every call that is counted.
		const uint64_t count = __atomic_load_n(count_, __ATOMIC_ACQUIRE);
		if (counter::silent_calls(count) != silent_calls_) {
			spoilt_ = true;
			// Enough silent calls would bring the count round to where it was.
			__atomic_store_n(&settled_at_, UINT64_MAX, __ATOMIC_RELAXED);
		}
		// Pairs with the acquire in clients, who then see the generation as it is now.
		if (!spoilt_ && is_quiet())
			__atomic_store_n(&settled_at_, count, __ATOMIC_RELEASE);
	}

private:
	// Hits load these.
	alignas(64) uint64_t settled_at_ = UINT64_MAX;
	const uint64_t no_count_ = 0;
	const uint64_t *count_ = &no_count_;

	alignas(64) std::atomic<uint64_t> last_seen_{0};
	std::atomic<uint64_t> visits_{0}; // since the count last moved
	std::atomic<bool> wanted_{false};
	std::atomic<bool> spoilt_{false}; // by a silent call
	uint64_t silent_calls_ = 0;	  // at the start
	Mapping table_;
};

} // namespace vext::mmu
