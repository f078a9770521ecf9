// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "mapping_counter.hpp"

#include <thread>

#include <infiniband/verbs_ext_driver.h>

#include "discards.hpp"

namespace vext::mmu {
namespace {

bool wait_for_running_calls()
{
	GracePeriod grace;
	bool has_begun = false;
	for (int tries = 0; tries < 100; tries++) {
		has_begun = has_begun || grace.begin();
		if (has_begun && grace.is_over())
			return true;
		std::this_thread::sleep_for(std::chrono::milliseconds(1));
	}
	return false;
}

} // namespace

void MappingCounter::start(ReaderLink &reader)
{
	const KeepErrno keep;
	counter::Counter opened;
	counter::Obstacle obstacle = counter::check_setting();
	if (!obstacle)
		obstacle = opened.open();
	// A slot outlives its address space, so the silent calls so far may be anyone's. Those that
	// have ended cannot concern our watches.
	if (!obstacle)
		silent_calls_ = counter::silent_calls(counter::read_slot(opened.slot));
	if (silent_calls_ && !wait_for_running_calls())
		obstacle = {"busy", "a thread may be in a call that raises no event"};
	// The links keep the kernel counting after an unload. In the reader's table the program
	// cannot close them, no child inherits them, and they outlast every watch.
	for (const Fd &link : opened.links)
		if (!obstacle && !reader.lend(link.get()))
			obstacle = {"descriptors", "its links cannot be kept open"};
	if (obstacle) {
		ibv_ext_log(IBV_EXT_LOG_INFO, "not using the counter of vext-bpf: %s",
			    obstacle.why);
		return;
	}
	table_ = std::move(opened.mapping);
	count_ = reinterpret_cast<const uint64_t *>(opened.slot);
	ibv_ext_log(IBV_EXT_LOG_INFO, "using the counter of vext-bpf");
}

} // namespace vext::mmu
