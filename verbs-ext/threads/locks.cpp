// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The count of a thread's locks. It is here because extensions call each other.
#include <infiniband/verbs_ext_driver.h>

namespace {

// Initial-exec, as the first use of any other kind may allocate. Only this thread and its signal
// handlers use it, and a handler that returns leaves it as it was.
[[gnu::tls_model("initial-exec")]] constinit thread_local int locks = 0;

} // namespace

int ibv_ext_count_locks(int change)
{
	return locks += change;
}
