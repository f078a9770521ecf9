// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "monitor.hpp"

#include <infiniband/verbs_ext_driver.h>

namespace vext::mmu {

void Monitor::abandon() noexcept
{
	const NoCancel no_cancel;
	const DeferSignals defer_signals;
	lost_ = true;
	stop_watching();
	if (!loss_logged_.exchange(true))
		ibv_ext_log(IBV_EXT_LOG_ERROR,
			    "the program has closed a descriptor of the monitor, or denied it a "
			    "system call, so the caches that are open now stop caching");
}

bool Monitor::verify()
{
	if (!lost_ && has_descriptors())
		return true;
	abandon();
	return false;
}

} // namespace vext::mmu
