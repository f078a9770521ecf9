// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How the adapters tell a monitor of the changes that a program makes through libc, and that
// userfaultfd does not report. It is private: both come from one build.
#pragma once

#include "util/range.hpp"

namespace vext {

struct ChangeListener {
	// It may be called from inside an allocator or a signal handler.
	void (*changed)(Range pages);
	ChangeListener *next = nullptr;
};

} // namespace vext

// Null unless an adapter is preloaded. The listener must last as long as the process.
extern "C" [[gnu::weak, gnu::visibility("default")]] void
vext_listen_to_libc(vext::ChangeListener *listener);
