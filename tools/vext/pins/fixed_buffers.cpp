// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// This uses the bare system calls, so that the vext command does not depend on liburing.
#include "fixed_buffers.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>

namespace vext {
namespace {

// The ring has one entry, because each request is awaited before the next is made.
Fd open_ring(io_uring_params &layout)
{
	const long ring = syscall(SYS_io_uring_setup, 1, &layout);
	if (ring < 0)
		throw PinError("cannot make a ring", errno);
	return Fd(static_cast<int>(ring));
}

int io_uring_register(const Fd &ring, unsigned opcode, const void *argument, size_t count)
{
	return syscall(SYS_io_uring_register, ring.get(), opcode, argument, count) < 0 ? errno : 0;
}

int io_uring_enter(const Fd &ring, unsigned submit, unsigned await)
{
	const long result = syscall(SYS_io_uring_enter, ring.get(), submit, await,
				    IORING_ENTER_GETEVENTS, nullptr, 0UL);
	return result < 0 ? errno : 0;
}

} // namespace

FixedBuffers::Area::Area(const Fd &ring, off_t which, size_t length)
	: addr_(mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, ring.get(), which)),
	  length_(length)
{
	if (addr_ == MAP_FAILED)
		throw PinError("cannot map a ring", errno);
}

FixedBuffers::Area::~Area()
{
	munmap(addr_, length_);
}

FixedBuffers::FixedBuffers(std::span<const iovec> buffers)
	: ring_(open_ring(layout_)),
	  submissions_(ring_, IORING_OFF_SQ_RING, layout_.sq_off.array + sizeof(uint32_t)),
	  requests_(ring_, IORING_OFF_SQES, sizeof(io_uring_sqe)),
	  completions_(ring_, IORING_OFF_CQ_RING,
		       layout_.cq_off.cqes + layout_.cq_entries * sizeof(io_uring_cqe))
{
	std::array<int, 2> ends{};
	if (pipe2(ends.data(), O_CLOEXEC))
		throw PinError("cannot make a pipe", errno);
	pipe_out_ = Fd(ends[0]);
	pipe_in_ = Fd(ends[1]);
	if (buffers.empty())
		return;
	if (const int error = io_uring_register(ring_, IORING_REGISTER_BUFFERS, buffers.data(),
						buffers.size()))
		throw PinError("cannot register fixed buffers", error);
}

int FixedBuffers::replace(uint32_t slot, iovec buffer) noexcept
{
	// IORING_REGISTER_BUFFERS_UPDATE and its argument, which the headers may predate.
	constexpr unsigned update_buffers = 16;
	const struct {
		uint32_t offset, reserved;
		uint64_t data, tags;
		uint32_t count, reserved_too;
	} update{.offset = slot, .data = reinterpret_cast<uintptr_t>(&buffer), .count = 1};
	return io_uring_register(ring_, update_buffers, &update, sizeof(update));
}

void FixedBuffers::unpin_all() noexcept
{
	io_uring_register(ring_, IORING_UNREGISTER_BUFFERS, nullptr, 0);
}

int FixedBuffers::read(uint32_t slot, const void *addr, size_t length, void *out)
{
	const int error = transfer(IORING_OP_WRITE_FIXED, pipe_in_, slot, addr, length);
	if (!error)
		drain_pipe(out, length);
	return error;
}

int FixedBuffers::write(uint32_t slot, void *addr, size_t length, const void *in)
{
	if (::write(pipe_in_.get(), in, length) != static_cast<ssize_t>(length))
		throw PinError("cannot write to a pipe", errno);
	const int error = transfer(IORING_OP_READ_FIXED, pipe_out_, slot, addr, length);
	if (error) {
		std::array<char, PIPE_BUF> unread;
		drain_pipe(unread.data(), length);
	}
	return error;
}

int FixedBuffers::advise(void *addr, size_t length, int advice)
{
	constexpr uint8_t madvise_opcode = 25; // from Linux 5.6
	io_uring_sqe request{};
	request.opcode = madvise_opcode;
	request.fd = -1;
	request.addr = reinterpret_cast<uintptr_t>(addr);
	request.len = static_cast<uint32_t>(length);
	request.rw_flags = advice; // newer headers also call it fadvise_advice
	return -submit(request);
}

int FixedBuffers::transfer(uint8_t opcode, const Fd &file, uint32_t slot, const void *addr,
			   size_t length)
{
	io_uring_sqe request{};
	request.opcode = opcode;
	request.fd = file.get();
	request.addr = reinterpret_cast<uintptr_t>(addr);
	request.len = static_cast<uint32_t>(length);
	request.buf_index = static_cast<uint16_t>(slot);
	const int result = submit(request);
	if (result < 0)
		return -result;
	return static_cast<size_t>(result) == length ? 0 : EIO;
}

int FixedBuffers::submit(const io_uring_sqe &request)
{
	// The kernel reads submissions only inside our call, so these stores need no ordering.
	*requests_.at<io_uring_sqe>(0) = request;
	*submissions_.at<uint32_t>(layout_.sq_off.array) = 0;
	++*submissions_.at<uint32_t>(layout_.sq_off.tail);
	if (const int error = io_uring_enter(ring_, 1, 1))
		throw PinError("cannot submit a request", error);
	return wait_for_result();
}

int FixedBuffers::wait_for_result()
{
	uint32_t &head = *completions_.at<uint32_t>(layout_.cq_off.head);
	const std::atomic_ref<uint32_t> tail(*completions_.at<uint32_t>(layout_.cq_off.tail));
	// A signal can end a wait early. The acquire pairs with the kernel's release of the tail,
	// which follows its writing of the completion.
	while (tail.load(std::memory_order_acquire) == head)
		if (const int error = io_uring_enter(ring_, 0, 1); error && error != EINTR)
			throw PinError("cannot wait for a transfer", error);
	return completions_.at<io_uring_cqe>(layout_.cq_off.cqes)[head++ % layout_.cq_entries].res;
}

void FixedBuffers::drain_pipe(void *out, size_t length)
{
	if (::read(pipe_out_.get(), out, length) != static_cast<ssize_t>(length))
		throw PinError("cannot read from a pipe", errno);
}

} // namespace vext
