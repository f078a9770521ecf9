// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Something that pins pages and reads through the pin, so that a stale key shows as old bytes.
#pragma once

#include <memory>
#include <string>

#include <infiniband/verbs.h>

#include "tools/vext/matrix/subjects.hpp"
#include "tools/vext/pins/error.hpp"

namespace vext::tool {

// reg and dereg are thread safe and do not throw. read throws PinError.
class Pinner : public matrix::Device {
public:
	virtual std::string name() const = 0;
	// Null and 0 if it is no RDMA device.
	virtual ibv_pd *pd() const { return nullptr; }
	virtual uint8_t port() const { return 0; }
};

// These throw PinError.

// A queue pair that is connected to itself. Port 0 is the first that is active.
std::unique_ptr<Pinner> open_verbs_pinner(ibv_device *device, uint8_t port = 0);
// Fixed buffers, which are always writable.
std::unique_ptr<Pinner> open_io_uring_pinner();

// Registers a page and reads it through the pin.
void try_pinner(Pinner &pinner);

} // namespace vext::tool
