// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The checks of vext doctor. Those of UCX and libfabric are in stacks.hpp.
#pragma once

#include <infiniband/vext_mmu_notify.h>

#include "finding.hpp"
#include "tools/vext/devices.hpp"

namespace vext::tool {

// Why a monitor is unavailable, and what would mend that.
Finding check_ummunotify(const vext_mmu_notify_ops &notify);
Finding check_userfaultfd(const vext_mmu_notify_ops &notify);
Finding check_pagemap(const vext_mmu_notify_ops &notify);
// Whether hits are spared the gate by vext-bpf's counter, and if not, what that would take. The
// arguments are those of a channel that was made here, or 0 if none could be.
Finding check_counter(uint32_t channel_monitor, uint32_t channel_flags);

// What a program that is started from here inherits: limits, fork tracking and variables.
Finding check_memlock();
// libibverbs must have listed its devices, which is when it reads its variables.
Finding check_fork();
Finding check_settings();

// What a buffer from cudaMalloc would get. Call it before the process has other threads.
Finding check_gpu();
// Whether vext-noticed answers, and whether it can reach the SA of each port that it serves.
Finding check_notices();
// Whether a cache opens and with what limits, and then whether its keys move the right bytes.
std::vector<Finding> run_self_test(const Devices &devices);

// Whether a seccomp filter would end this process for making the call. It is tried in a child.
bool is_fatal(long system_call);
// The fix for an error whose sentence blames one of our variables, if it does.
std::vector<Fix> unset_blamed_variable(const std::string &sentence);

} // namespace vext::tool
