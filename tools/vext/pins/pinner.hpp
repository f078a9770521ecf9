// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <cstdint>

#include <infiniband/verbs.h>

namespace vext {

// Pins pages and reads through the pin, so that a stale key shows as old bytes.
class Pinner {
public:
	virtual ~Pinner() = default;

	// As ibv_reg_mr and ibv_dereg_mr. They are thread safe and do not throw.
	virtual ibv_mr *reg(void *addr, size_t length, unsigned access) = 0;
	virtual int dereg(ibv_mr *mr) = 0;
	// The word at addr, as the pin has it. Throws PinError.
	virtual uint64_t read(ibv_mr &mr, const void *addr) = 0;

	// Null and 0 if it is no RDMA device.
	virtual ibv_pd *pd() const { return nullptr; }
	virtual uint8_t port() const { return 0; }
};

} // namespace vext
