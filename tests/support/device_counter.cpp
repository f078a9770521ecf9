// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "device.hpp"

namespace test {
namespace {

class Counter final : public Device {
public:
	ibv_mr *reg(void *addr, size_t length, unsigned) override
	{
		return new ibv_mr{nullptr, nullptr, addr, length, 0, 0, 0};
	}

	int dereg(ibv_mr *mr) override
	{
		delete mr;
		return 0;
	}

	bool read(uint32_t, const void *, size_t, void *) override { return false; }
	bool write(uint32_t, void *, size_t, const void *) override { return false; }
};

} // namespace

std::unique_ptr<Device> open_counter()
{
	return std::make_unique<Counter>();
}

} // namespace test
