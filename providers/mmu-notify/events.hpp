// What the clients of vext-mmu-notify in this project share.
#pragma once

#include <array>
#include <cstdlib>
#include <span>

#include <infiniband/vext_mmu_notify.h>

namespace vext::mmu {

// Null with a reason for ibv_ext_last_error().
inline const vext_mmu_notify_ops *find_ops()
{
	return static_cast<const vext_mmu_notify_ops *>(
		ibv_get_ext_op(nullptr, VEXT_MMU_NOTIFY_OPS));
}

// Passes each of a channel's events to apply, until there are none. Gives the generation that the
// caller may now record as seen. The channel must be this process's, and the caller no signal
// handler that has interrupted a lock.
template <typename Apply>
uint64_t drain_events(const vext_mmu_notify_ops &ops, vext_mmu_channel *channel, Apply &&apply)
{
	std::array<vext_mmu_event, 32> events;
	uint64_t generation = 0;
	for (size_t count = events.size(); count == events.size();) {
		// It fails only on bad arguments, and going on would be stale.
		if (ops.read_events(channel, events.data(), sizeof(events[0]), &count, &generation))
			std::abort();
		for (const vext_mmu_event &event : std::span(events.data(), count))
			apply(event);
	}
	return generation;
}

} // namespace vext::mmu
