// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Ends the process when only our threads are left.
//
// glibc calls exit(0) on the last thread that ends, and counts ours like any other. So ours would
// keep the process alive, or else run its exit handlers with every signal blocked.
//
// No event tells of the end of just any thread. But a key's destructor tells of the threads that we
// have *met*: the main thread if it loaded us, and each that has started one of ours. While one of
// those lives there is nothing to do. When the last one ends, a watcher starts to look for itself.
// If no thread can be made, the one that is ending stays to do that.
#pragma once

namespace vext::ext {

// Call it before starting a thread. 0 or an errno value.
int meet_calling_thread();

} // namespace vext::ext
