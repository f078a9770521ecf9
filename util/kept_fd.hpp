// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Descriptors that we keep open while the program runs.
//
// The program knows nothing of them, and may close them, as a daemon does with closefrom(3). Its
// next files may then get the same numbers. So before every use we check that the number still
// names our file. That check and the use are two steps, which the program could come between. To
// make that remote, our numbers lie far above those that its next files get.
#pragma once

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <atomic>

#include "util/close_in_child.hpp"
#include "util/fd.hpp"

namespace vext {

// Thread safe. It does not call the allocator. A child of fork does not keep the descriptor.
class KeptFd {
public:
	KeptFd() = default;
	KeptFd(KeptFd &&other) noexcept { *this = std::move(other); }
	KeptFd &operator=(KeptFd &&other) noexcept
	{
		number_ = other.number_.exchange(number_);
		std::swap(identity_, other.identity_);
		std::swap(in_child_, other.in_child_);
		return *this;
	}
	~KeptFd()
	{
		close();
		if (in_child_)
			CloseInChild::remove(*in_child_);
	}

	// Takes the result of a call that makes a descriptor. The number changes, which drops this
	// process's record locks on the file, so take any afterwards. A file that others may have
	// too is not ours to mark.
	static Result<KeptFd> from(long result, bool is_ours_alone = true)
	{
		if (result < 0)
			return last_error();
		Fd fd(static_cast<int>(result));
		// With no number free up there, the low one will do.
		if (Fd high(fcntl(fd.get(), F_DUPFD_CLOEXEC, lowest_number())); high)
			fd = std::move(high);
		return keep(std::move(fd), is_ours_alone);
	}

	// Also for a thread that has its own descriptors. ThreadSanitizer takes their numbers for
	// the program's, and would report races in a program that has it. So this and close() use
	// no call that it intercepts.
	static Result<KeptFd> open_for_reading(const char *path)
	{
		const long low = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
		if (low < 0)
			return last_error();
		Fd high(fcntl(static_cast<int>(low), F_DUPFD_CLOEXEC, lowest_number()));
		if (high)
			syscall(SYS_close, low);
		return keep(high ? std::move(high) : Fd(static_cast<int>(low)), true);
	}

	// The number, or -1 from the moment that it is found to be no longer ours.
	int get() const
	{
		const int number = unchecked();
		if (number < 0 || FileIdentity::of(number) == identity_)
			return number;
		number_ = -1;
		return -1;
	}

	// For a use that another file would refuse, where two more system calls are too many.
	int unchecked() const { return number_.load(std::memory_order_relaxed); }

	// Unless it is no longer ours.
	void close()
	{
		if (get() >= 0)
			syscall(SYS_close, number_.exchange(-1));
	}

	const FileIdentity &identity() const { return identity_; }

	// Not cancellation points. EBADF once the descriptor is lost.
	ssize_t read(void *buffer, size_t size) const
	{
		return syscall(SYS_read, get(), buffer, size);
	}
	ssize_t write(const void *buffer, size_t size) const
	{
		return syscall(SYS_write, get(), buffer, size);
	}

private:
	static Result<KeptFd> keep(Fd fd, bool is_ours_alone)
	{
		if (is_ours_alone)
			fcntl(fd.get(), F_SETSIG, next_mark());
		const auto identity = FileIdentity::of(fd.get());
		if (!identity)
			return last_error();
		KeptFd kept;
		kept.in_child_ = CloseInChild::add(fd.get(), *identity);
		if (!kept.in_child_)
			return Error{ENOMEM};
		kept.identity_ = *identity;
		kept.number_ = fd.release();
		return kept;
	}

	// Below 1024, where select(2) can still use them.
	static int lowest_number()
	{
		rlimit limit{};
		getrlimit(RLIMIT_NOFILE, &limit);
		return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1024) / 2);
	}

	// It varies, because one of our own later files may take a lost number too. Each of our
	// libraries has a counter, which starts at a value that depends on where it was loaded.
	static int next_mark()
	{
		static constinit std::atomic<unsigned> count{0};
		return static_cast<int>(
			32 + (count++ + (reinterpret_cast<uintptr_t>(&count) >> 12)) % 32);
	}

	mutable std::atomic<int> number_{-1};
	FileIdentity identity_;
	CloseInChild::Entry *in_child_ = nullptr;
};

// A flag that can be polled.
class Doorbell {
public:
	static Result<Doorbell> create()
	{
		auto fd = KeptFd::from(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
		if (!fd)
			return fd.error();
		Doorbell bell;
		bell.fd_ = std::move(*fd);
		return bell;
	}

	// -1 if the program has closed it.
	int fd() const { return fd_.get(); }

	// False if it could not be rung, and whoever polls it will not wake.
	bool ring() const
	{
		const uint64_t one = 1;
		// A lost ring is a hang, so do not rely on the first try.
		for (int tries = 0; tries < 3; tries++)
			if (fd_.write(&one, sizeof(one)) > 0)
				return true;
		return false;
	}

	void clear() const
	{
		uint64_t count = 0;
		fd_.read(&count, sizeof(count));
	}

private:
	KeptFd fd_;
};

} // namespace vext
