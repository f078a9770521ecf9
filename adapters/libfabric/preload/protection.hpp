// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Decides whether libfabric's cache runs under our monitor or is turned off, and tells the user.
//
// There are two ways to turn it off. A count of 0 works only before libfabric initialises, and an
// imported monitor that accepts nothing works only if the import does. So whatever can be checked
// is checked before libfabric initialises, and both ways are used.
//
// Thread safe. Each `real` is a function of the libfabric that the program is calling.
#pragma once

#include <string_view>

namespace vext::fabric {

// Comes before each call that may initialise libfabric. The first one imports the monitor.
void before_initialising(const void *real);

// Comes before fi_fabric, with a name such as "verbs;ofi_rxm". False if the fabric must not be
// opened, as its cache could be neither protected nor turned off.
bool before_fabric(const void *real, std::string_view providers);

// Comes before the code at reader reads FI_MR_CACHE_MAX_COUNT. False if it must be told 0.
bool may_read_count(const void *real, const void *reader);

// Whether this thread is in our own import.
bool is_importing();

} // namespace vext::fabric
