// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <mutex>
#include <vector>

#include <liburing.h>

#include "device.hpp"
#include "harness.hpp"

namespace test {
namespace {

class IoUring final : public Device {
public:
	IoUring()
	{
		if (const int error = io_uring_queue_init(4, &ring_, 0))
			cannot_run(std::string("io_uring: ") + std::strerror(-error));
		if (const int error = io_uring_register_buffers_sparse(&ring_, slots))
			cannot_run(std::string("io_uring fixed buffers: ") + std::strerror(-error));
		REQUIRE(pipe2(pipe_.data(), O_CLOEXEC) == 0);
		for (uint32_t slot = slots; slot--;)
			free_.push_back(slot);
	}

	~IoUring() override
	{
		io_uring_queue_exit(&ring_);
		close(pipe_[0]);
		close(pipe_[1]);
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

		if (const int error = update(slot, addr, length)) {
			give_back(slot);
			errno = error;
			return nullptr;
		}
		mrs_[slot] = {nullptr, nullptr, addr, length, slot, slot, slot};
		return &mrs_[slot];
	}

	int dereg(ibv_mr *mr) override
	{
		const int error = update(mr->lkey, nullptr, 0);
		if (!error)
			give_back(mr->lkey);
		return error;
	}

	bool read(uint32_t lkey, const void *addr, size_t length, void *out) override
	{
		const std::lock_guard guard(ring_lock_);
		io_uring_prep_write_fixed(io_uring_get_sqe(&ring_), pipe_[1], addr,
					  static_cast<unsigned>(length), 0, static_cast<int>(lkey));
		return complete(length) && drain(out, length);
	}

	bool write(uint32_t lkey, void *addr, size_t length, const void *in) override
	{
		const std::lock_guard guard(ring_lock_);
		REQUIRE(::write(pipe_[1], in, length) == static_cast<ssize_t>(length));
		io_uring_prep_read_fixed(io_uring_get_sqe(&ring_), pipe_[0], addr,
					 static_cast<unsigned>(length), 0, static_cast<int>(lkey));
		if (complete(length))
			return true;
		std::array<char, max_transfer> unread;
		REQUIRE(drain(unread.data(), length));
		return false;
	}

private:
	static constexpr uint32_t slots = 16384;

	int update(uint32_t slot, void *addr, size_t length)
	{
		const iovec vector{addr, length};
		const __u64 tag = 0;
		const int result =
			io_uring_register_buffers_update_tag(&ring_, slot, &vector, &tag, 1);
		return result < 0 ? -result : 0;
	}

	void give_back(uint32_t slot)
	{
		const std::lock_guard guard(slots_lock_);
		free_.push_back(slot);
	}

	bool complete(size_t length)
	{
		REQUIRE(io_uring_submit(&ring_) == 1);
		io_uring_cqe *completion = nullptr;
		while (const int error = io_uring_wait_cqe(&ring_, &completion))
			REQUIRE(error == -EINTR);
		const bool whole = completion->res == static_cast<int>(length);
		io_uring_cqe_seen(&ring_, completion);
		return whole;
	}

	bool drain(void *out, size_t length)
	{
		return ::read(pipe_[0], out, length) == static_cast<ssize_t>(length);
	}

	io_uring ring_{};
	std::array<int, 2> pipe_{};
	std::mutex ring_lock_, slots_lock_;
	std::vector<uint32_t> free_;
	std::vector<ibv_mr> mrs_{slots};
};

} // namespace

std::unique_ptr<Device> open_io_uring()
{
	return std::make_unique<IoUring>();
}

} // namespace test
