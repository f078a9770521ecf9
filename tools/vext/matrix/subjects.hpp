// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Our cache in the matrix, and the control that shows that a cell can fail.
#pragma once

#include <infiniband/vext_mr_cache.h>

#include "cell.hpp"

namespace matrix {

// What pins pages and moves bytes through the pin.
class Device {
public:
	virtual ~Device() = default;

	// As ibv_reg_mr and ibv_dereg_mr.
	virtual ibv_mr *reg(void *addr, size_t length, unsigned access) = 0;
	virtual int dereg(ibv_mr *mr) = 0;
	// The word at addr, as the pin has it.
	virtual uint64_t read(ibv_mr &mr, const void *addr) = 0;
};

class OurCache final : public Subject {
public:
	// The cache registers on that device.
	OurCache(const vext_mr_cache_ops &ops, vext_mr_cache *cache, Device &device)
		: ops_(ops), cache_(cache), device_(device)
	{
	}

	Use use(char *buffer, bool writable) override;
	bool invalidate(char *buffer) override;
	void end_cell() override;

private:
	vext_mr_cache_stats stats() const;

	const vext_mr_cache_ops &ops_;
	vext_mr_cache *const cache_;
	Device &device_;
};

// Keeps a cell's first registration, and so goes stale wherever pages are replaced.
class NeverInvalidates final : public Subject {
public:
	explicit NeverInvalidates(Device &device) : device_(device) {}

	Use use(char *buffer, bool writable) override;
	void end_cell() override;

private:
	Device &device_;
	ibv_mr *mr_ = nullptr;
};

// Whether docs/guarantee.md says that the monitor misses this change, if it caches that kind.
bool is_stated_limit(vext_monitor monitor, const Change &change, const Kind &kind);

} // namespace matrix
