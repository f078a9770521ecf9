#include "watches.hpp"

namespace vext::mmu {

Range range_of(const uffd_msg &message)
{
	const auto &remove = message.arg.remove;
	const auto &remap = message.arg.remap;
	const bool moved = message.event == UFFD_EVENT_REMAP;
	return {static_cast<uintptr_t>(moved ? remap.from : remove.start),
		static_cast<uintptr_t>(moved ? remap.from + remap.len : remove.end)};
}

uint64_t Watches::pull()
{
	// With the lock held it can be busy only while the reader drops events. The reader
	// rings the bells when it is done.
	const uint64_t now = __atomic_load_n(&generation.value, __ATOMIC_ACQUIRE);
	if (now & 1 || (missed_a_change_ && missed_a_change_.exchange(false)))
		fire(all_addresses, VEXT_MMU_EVENT_CHANGED);
	return now & ~uint64_t{1};
}

// For a thread other than the reader, which has fired watches.
void Watches::announce()
{
	// Pairs with a client's acquire.
	__atomic_fetch_add(&generation.value, 2, __ATOMIC_RELEASE);
	for (Mailbox &mailbox : mailboxes)
		if (mailbox.take_ring())
			mailbox.ring();
}

template <typename Wanted>
bool Watches::fire_if(Range changed, vext_mmu_event_kind kind, Wanted &&wanted)
{
	const auto accept = [&](const IntervalNode &node) {
		return wanted(static_cast<const Watch &>(node));
	};
	bool any = false;
	while (auto *watch = static_cast<Watch *>(table.find_watch(changed, accept))) {
		table.remove_watch(*watch);
		watch->mailbox->fire(*watch, changed, kind);
		any = true;
	}
	return any;
}

bool Watches::fire(Range changed, vext_mmu_event_kind kind)
{
	return !changed.empty() && fire_if(changed, kind, [this](const Watch &watch) {
		watch.mailbox->count_delay(events_);
		return true;
	});
}

void Watches::fire_others(Range pages, const IntervalNode &spared)
{
	if (fire_if(pages, VEXT_MMU_EVENT_CHANGED,
		    [&](const Watch &watch) { return &watch != &spared; }))
		announce();
}

void Watches::report(Range pages)
{
	if (interrupted_a_lock()) {
		missed_a_change_ = true;
		__atomic_fetch_add(&generation.value, 2, __ATOMIC_RELEASE);
		return;
	}
	const std::lock_guard guard(lock);
	if (fire(pages, VEXT_MMU_EVENT_CHANGED))
		announce();
}

bool Watches::set_alarm()
{
	Time due = headroom.next_count();
	if (const auto idle = table.first_idle())
		due = std::min(due, std::max(idle->keep_until, Time::clock::now() + idle_pause));
	if (due >= alarm.load())
		return false;
	alarm = due;
	return true;
}

// For an event at these pages that concerns no watch. True if it fired some all the same.
bool Watches::weigh_noise(Range pages)
{
	const Time now = Time::clock::now();
	const Range mapping = table.record_for(pages);
	// Other channels may keep an avoided mapping followed. That is not held against the
	// rest.
	const bool avoided = !mapping.empty() && noise.avoids(mapping);
	const bool too_much = avoided || noise.is_too_much(delay.get(), now);
	if (mapping.empty() || (!too_much && table.any_watch(mapping)))
		return false;
	// If it has no watch, do not leave it for the usual pause.
	alarm = now;
	if (!too_much)
		return false;
	table.stop_keeping(mapping);
	if (avoided)
		return false;
	noise.avoid(mapping, now);
	return fire_if(mapping, VEXT_MMU_EVENT_GIVEN_UP,
		       [](const Watch &watch) { return watch.mailbox->avoids_noise; });
}

bool Watches::apply(const uffd_msg &message)
{
	const Range range = range_of(message);
	events_++;
	const bool is_noise = !range.empty() && range != own_page && !table.any_watch(range);
	const bool shed = is_noise && weigh_noise(range);
	return apply(message, range) || shed;
}

bool Watches::apply(const uffd_msg &message, Range range)
{
	switch (message.event) {
	case UFFD_EVENT_UNMAP: {
		// What has just shrunk is likely to grow, and so is not let go at once.
		const Range split = table.cut(
			range, noise.avoids(range) ? Time() : Time::clock::now() + idle_pause);
		const bool any = fire(range, VEXT_MMU_EVENT_UNMAPPED);
		if (split.empty())
			return any;
		// With no room for more mappings, both parts lose their watches and are let
		// go.
		headroom.note_change();
		const bool crowded = table.full() || headroom.used_up();
		return (crowded && fire(split, VEXT_MMU_EVENT_CHANGED)) || any;
	}
	case UFFD_EVENT_REMOVE:
		if (range != own_page) {
			discards.mark(range);
			table.note_discard(range);
		}
		return fire(range, VEXT_MMU_EVENT_DISCARDED);
	case UFFD_EVENT_REMAP: {
		// The mapping is still followed at its new address, where it would pass the
		// probe for memory that has been replaced without an event.
		const auto to = static_cast<uintptr_t>(message.arg.remap.to);
		const Range place{to, to + range.length()};
		table.add(place);
		const bool replaced = fire(place, VEXT_MMU_EVENT_CHANGED);
		return fire(range, VEXT_MMU_EVENT_MOVED) || replaced;
	}
	default:
		return false;
	}
}

} // namespace vext::mmu
