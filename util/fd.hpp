// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The owner of a descriptor that is used briefly. kept_fd.hpp has one for those that stay open.
//
// close, read and write are cancellation points, and a thread cancelled inside the library would
// unwind through a C function. Hence NoCancel and, where time counts, the raw system calls.
#pragma once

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
	int release() { return std::exchange(fd_, -1); }
	explicit operator bool() const { return fd_ >= 0; }
	ssize_t read(void *buffer, size_t size) const
	{
		return syscall(SYS_read, fd_, buffer, size);
	}

private:
	int fd_ = -1;
};

} // namespace vext
