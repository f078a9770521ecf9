// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <poll.h>

#include "device.hpp"

namespace test {

// Tries every operation on a descriptor that another address space opened, with cookie 1 in use.
inline void expect_refusal(const Device &device)
{
	const Pages pages(1);
	uint32_t features = 0;
	ummunotify_event event{};
	REQUIRE(device.exchange(features) == EPERM);
	REQUIRE(device.watch(pages, 2) == EPERM);
	REQUIRE(device.unwatch(1) == EPERM);
	REQUIRE(device.seal(1) == EPERM);
	REQUIRE(error_of(read(device.fd(), &event, event_size)) == EPERM);
	REQUIRE(error_of(mmap(nullptr, page, PROT_READ, MAP_SHARED, device.fd(), 0)) == EPERM);
	REQUIRE(device.polled() == POLLERR);
	const int on = !(fcntl(device.fd(), F_GETFL) & O_ASYNC);
	REQUIRE(device.call(FIOASYNC, &on) == EPERM);
}

} // namespace test
