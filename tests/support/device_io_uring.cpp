// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <mutex>
#include <vector>

#include "device.hpp"
#include "harness.hpp"
#include "tools/vext/pins/fixed_buffers.hpp"

namespace test {
namespace {

// One ring holds every pin, and a key is the number of a slot. The transfers are noexcept so that a
// broken ring aborts the test with its message.
class IoUring final : public Device {
public:
	IoUring() : ring_(std::vector<iovec>(slots))
	{
		for (uint32_t slot = slots; slot--;)
			free_.push_back(slot);
	}

	ibv_mr *reg(void *addr, size_t length, unsigned) override
	{
		std::unique_lock guard(slots_lock_);
		if (free_.empty()) {
			errno = ENOMEM;
			return nullptr;
		}
		const uint32_t slot = free_.back();
		free_.pop_back();
		guard.unlock();

		if (const int error = ring_.replace(slot, {addr, length})) {
			give_back(slot);
			errno = error;
			return nullptr;
		}
		mrs_[slot] = {nullptr, nullptr, addr, length, slot, slot, slot};
		return &mrs_[slot];
	}

	int dereg(ibv_mr *mr) override
	{
		const int error = ring_.replace(mr->lkey, {});
		if (!error)
			give_back(mr->lkey);
		return error;
	}

	bool read(uint32_t lkey, const void *addr, size_t length, void *out) noexcept override
	{
		const std::lock_guard guard(transfer_lock_);
		return ring_.read(lkey, addr, length, out) == 0;
	}

	bool write(uint32_t lkey, void *addr, size_t length, const void *in) noexcept override
	{
		const std::lock_guard guard(transfer_lock_);
		return ring_.write(lkey, addr, length, in) == 0;
	}

private:
	static constexpr uint32_t slots = 16384;

	void give_back(uint32_t slot)
	{
		const std::lock_guard guard(slots_lock_);
		free_.push_back(slot);
	}

	vext::FixedBuffers ring_;
	std::mutex transfer_lock_, slots_lock_;
	std::vector<uint32_t> free_;
	std::vector<ibv_mr> mrs_{slots};
};

} // namespace

std::unique_ptr<Device> open_io_uring()
{
	try {
		return std::make_unique<IoUring>();
	} catch (const vext::PinError &error) {
		cannot_run(std::string("io_uring: ") + error.what());
	}
}

} // namespace test
