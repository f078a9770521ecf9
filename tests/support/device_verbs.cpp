// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "device.hpp"
#include "harness.hpp"
#include "tools/vext/pins/loopback.hpp"

namespace test {
namespace {

using vext::Loopback;

static_assert(Device::max_transfer <= Loopback::buffer_size);

// An emulated guest can stall for seconds.
constexpr Loopback::Options patient{
	.remote_access = true,
	.ack_timeout = 20, // four seconds
	.completion_timeout = std::chrono::seconds(60),
};

class Verbs final : public Device {
public:
	explicit Verbs(ibv_device *device) : loopback_(device, patient) {}
	// This fails if a registration has been left behind.
	~Verbs() override { REQUIRE(loopback_.close()); }

	ibv_pd *pd() override { return loopback_.pd(); }

	ibv_mr *reg(void *addr, size_t length, unsigned access) override
	{
		return loopback_.reg(addr, length, access);
	}

	int dereg(ibv_mr *mr) override { return ibv_dereg_mr(mr); }

	bool read(uint32_t lkey, const void *addr, size_t length, void *out) override
	{
		const std::lock_guard guard(lock_);
		const bool moved =
			move(IBV_WR_RDMA_WRITE, {addr, lkey}, loopback_.remote_buffer(), length);
		std::memcpy(out, loopback_.buffer(), length);
		return moved;
	}

	bool write(uint32_t lkey, void *addr, size_t length, const void *in) override
	{
		const std::lock_guard guard(lock_);
		std::memcpy(loopback_.buffer(), in, length);
		return move(IBV_WR_RDMA_READ, {addr, lkey}, loopback_.remote_buffer(), length);
	}

	bool remote_read(uint32_t rkey, const void *addr, size_t length, void *out) override
	{
		const std::lock_guard guard(lock_);
		const bool moved =
			move(IBV_WR_RDMA_READ, loopback_.local_buffer(), {addr, rkey}, length);
		std::memcpy(out, loopback_.buffer(), length);
		return moved;
	}

private:
	// It is noexcept so that a broken device aborts the test with its message.
	bool move(ibv_wr_opcode opcode, Loopback::Memory local, Loopback::Memory remote,
		  size_t length) noexcept
	{
		if (loopback_.rdma(opcode, local, remote, length) == IBV_WC_SUCCESS)
			return true;
		loopback_.reconnect();
		return false;
	}

	Loopback loopback_;
	std::mutex lock_;
};

} // namespace

std::unique_ptr<Device> open_verbs(size_t number)
{
	int count = 0;
	const std::unique_ptr<ibv_device *[], void (*)(ibv_device **)> devices(
		ibv_get_device_list(&count), ibv_free_device_list);
	if (!devices || number >= static_cast<size_t>(count))
		cannot_run(number ? "too few RDMA devices" : "no RDMA device");
	return std::make_unique<Verbs>(devices[number]);
}

bool device_is_verbs()
{
	const char *chosen = std::getenv("VEXT_TEST_PINS");
	return chosen ? std::string(chosen) == "verbs" : std::getenv("VEXT_GUEST") != nullptr;
}

std::unique_ptr<Device> open_device()
{
	return device_is_verbs() ? open_verbs() : open_io_uring();
}

} // namespace test
