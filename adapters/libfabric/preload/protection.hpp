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

// Comes before the code at reader reads one of libfabric's variables. False if it must be told that
// the variable is not set.
bool may_read(std::string_view name, const void *real, const void *reader);

// Whether this thread is in our own import.
bool is_importing();

} // namespace vext::fabric
