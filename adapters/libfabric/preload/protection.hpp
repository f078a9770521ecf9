// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Turns libfabric's cache on under our monitor, or tells the user why it stays off.
//
// The environment leaves it without a monitor for host memory, and so off. An import gives it one.
//
// Thread safe. Each `real` is a function of the libfabric that the program is calling.
#pragma once

#include <string_view>

namespace vext::fabric {

// Comes before each call that may initialise libfabric. The first one imports the monitor.
void before_initialising(const void *real);

// Comes before fi_fabric, with a name such as "verbs;ofi_rxm".
void before_fabric(const void *real, std::string_view providers);

// The code at reader is asking for one of libfabric's variables, which the program or a file may
// have changed. True if we have put the answer into value.
bool answer_for(std::string_view name, void *value, const void *real, const void *reader);

// Whether this thread is in our own import.
bool is_importing();

} // namespace vext::fabric
