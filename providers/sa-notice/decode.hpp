// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include "protocol/notice.hpp"

namespace vext::notices {

// Fills in the members of a zeroed event that describe its notice.
void decode(const Notice &notice, vext_sa_event &event);

} // namespace vext::notices
