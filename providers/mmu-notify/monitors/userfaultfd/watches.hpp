// The watches of the userfaultfd monitor, and what each event means for them.
#pragma once

#include <linux/userfaultfd.h>

#include "discards.hpp"
#include "event_delay.hpp"
#include "gpu_hmm.hpp"
#include "headroom.hpp"
#include "mapping_table.hpp"
#include "monitors/monitor.hpp"
#include "noise.hpp"

namespace vext::mmu {

constexpr Time never = Time::max();

// The reader leaves an idle mapping for this long at least, in which it may well be watched again.
constexpr std::chrono::milliseconds idle_pause{10};

// The pages that an event is about. For a move, those that it has left.
Range range_of(const uffd_msg &message);

// All of it needs the monitor's lock, unless it says otherwise.
class Watches {
public:
	explicit Watches(Monitor &monitor) : lock(monitor.lock), mailboxes(monitor.mailboxes) {}

	// These say whether they fired a watch. The caller must move the generation.
	bool fire(Range changed, vext_mmu_event_kind kind);
	bool apply(const uffd_msg &message);

	// These two are for a thread other than the reader, and move the generation themselves.
	void fire_others(Range pages, const IntervalNode &spared);
	// For pages that have changed, or are about to, without an event. Without the lock.
	void report(Range pages);

	// As Monitor::pull().
	uint64_t pull();

	// Has the reader come back to its chores. True if that is sooner than it knew.
	bool set_alarm();

	// On a line of its own, as every hit loads it. Odd means that the reader is busy.
	struct alignas(64) {
		uint64_t value = 0;
	} generation;

	Mutex &lock;
	decltype(Monitor::mailboxes) &mailboxes;
	Headroom headroom;
	// Each record can cost two mappings: its own, and the neighbour that it keeps apart.
	MappingTable table{headroom.max_map_count() / 4};
	Discards discards{lock};
	Noise noise;
	EventDelay delay;
	GpuHmm gpu;
	std::atomic<Time> alarm{never}; // when the reader next does its chores
	Range own_page;			// which the monitor follows for itself; it is constant

private:
	template <typename Wanted>
	bool fire_if(Range changed, vext_mmu_event_kind kind, Wanted &&wanted);
	void announce();
	bool weigh_noise(Range pages);
	bool apply(const uffd_msg &message, Range range);

	std::atomic<bool> missed_a_change_{false}; // for want of the lock: it may be of any watch
	uint64_t events_ = 0;
};

} // namespace vext::mmu
