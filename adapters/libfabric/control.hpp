// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the preloaded library asks of libvext-libfabric besides the import. It is private: the two
// come from one build.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace vext::fabric {

// What --stats prints. Unlike vext_libfabric_stats, it outlasts the domains.
struct Counts {
	std::atomic<uint64_t> checked{0}, registered{0}, not_kept{0}, invalidated{0};
};

struct Control {
	size_t size;
	// From now on the monitor lets libfabric neither keep nor use an entry.
	void (*turn_off)();
	// report is called, perhaps often and under libfabric's locks, when the monitor finds that
	// it can let nothing be cached.
	void (*on_failure)(void (*report)(const char *why));
	// Null unless the monitor has run in this process.
	const Counts *(*counts)();
};

} // namespace vext::fabric

extern "C" const vext::fabric::Control *vext_libfabric_control();
