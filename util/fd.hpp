// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Owners of file descriptors.
//
// close, read and write are cancellation points, and a thread cancelled inside the library would
// unwind through a C function. Hence NoCancel and, where time counts, the raw system calls.
#pragma once

#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "util/abi.hpp"
#include "util/thread.hpp"

namespace vext {

class Fd {
public:
	Fd() = default;
	explicit Fd(int fd) : fd_(fd) {}
	Fd(Fd &&other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
	Fd &operator=(Fd &&other) noexcept
	{
		std::swap(fd_, other.fd_);
		return *this;
	}
	~Fd()
	{
		if (fd_ < 0)
			return;
		const NoCancel no_cancel;
		close(fd_);
	}

	// Takes the result of a call that makes a descriptor.
	static Result<Fd> from(long result)
	{
		if (result < 0)
			return last_error();
		return Fd(static_cast<int>(result));
	}

	int get() const { return fd_; }
	explicit operator bool() const { return fd_ >= 0; }
	ssize_t read(void *buffer, size_t size) const
	{
		return syscall(SYS_read, fd_, buffer, size);
	}

private:
	int fd_ = -1;
};

// A flag that can be polled.
class Doorbell {
public:
	static Result<Doorbell> create()
	{
		auto fd = Fd::from(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
		if (!fd)
			return fd.error();
		Doorbell bell;
		bell.fd_ = std::move(*fd);
		return bell;
	}

	int fd() const { return fd_.get(); }

	void ring() const
	{
		const uint64_t one = 1;
		// A lost ring is a hang, so do not rely on the first try.
		for (int tries = 0;
		     tries < 3 && syscall(SYS_write, fd_.get(), &one, sizeof(one)) < 0; tries++) {
		}
	}

	void clear() const
	{
		uint64_t count = 0;
		fd_.read(&count, sizeof(count));
	}

private:
	Fd fd_;
};

} // namespace vext
