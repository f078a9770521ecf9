// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the preloaded library asks of libvext-libfabric besides the import. It is private: the two
// come from one build.
#pragma once

#include "adapters/common/figures.hpp"

namespace vext::fabric {

using Count = void (*)(adapter::Figure figure);

struct Control {
	// As vext_libfabric_import, but where no monitor can run it imports one that lets nothing
	// be cached. libfabric then keeps its caches of GPU memory.
	//
	// Both callbacks may be called often, and under libfabric's locks. report_failure is told
	// why nothing can be cached.
	int (*import)(Count count, void (*report_failure)(const char *why));
	// From now on the monitor lets libfabric neither keep nor use an entry.
	void (*turn_off)();
};

} // namespace vext::fabric

extern "C" const vext::fabric::Control *vext_libfabric_control();
