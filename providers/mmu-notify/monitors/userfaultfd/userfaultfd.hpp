// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The userfaultfd system calls, as we use them: in write-protect mode with nothing ever protected,
// so that the kernel sends mapping events and never a fault.
#pragma once

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#include "util/kept_fd.hpp"
#include "util/old_headers.hpp"
#include "util/range.hpp"

namespace vext::mmu {

// From Linux 6.7 it can follow mappings of files, if it is asked to. If not, with_files is cleared.
Result<KeptFd> open_userfaultfd(bool &with_files);

// It does not own the descriptor, which is a number in the calling thread's table.
class Userfaultfd {
public:
	enum class Probe {
		// Inside one mapping that some userfaultfd follows, and that is private and
		// anonymous or of a file on disk. A part of a huge page gives this in any followed
		// hugetlb mapping.
		anonymous,
		in_flight, // cannot tell until an event has been read
		other
	};

	explicit Userfaultfd(int fd) : fd_(fd) {}

	int fd() const { return fd_; }

	// 0 if every change that has taken effect has had its event read. EAGAIN if not yet.
	int gate() const
	{
		// The kernel looks for events in flight before it rejects the empty range.
		uffdio_writeprotect nothing{};
		const int error = call(UFFDIO_WRITEPROTECT, &nothing);
		return error == EINVAL ? 0 : error;
	}

	// It asks the gate too. On shared memory it may map pages, so ask only about what should be
	// anonymous.
	[[gnu::always_inline]] Probe probe(Range pages) const
	{
		uffdio_continue request{
			{pages.start, pages.length()}, UFFDIO_CONTINUE_MODE_DONTWAKE, 0};
		const int error = call_inline(UFFDIO_CONTINUE, &request);
		// Other files give EINVAL too, but only a userfaultfd writes it into the request.
		if (error == EINVAL && request.mapped == -EINVAL) [[likely]]
			return Probe::anonymous;
		return error == EAGAIN ? Probe::in_flight : Probe::other;
	}

	// 0 or an errno value. Following a part of a mapping splits it.
	int follow(Range pages) const;

	// It leaves the mappings of another userfaultfd alone.
	int unfollow(Range pages) const;

private:
	int call(unsigned long request, void *argument) const
	{
		return syscall(SYS_ioctl, fd_, request, argument) ? errno : 0;
	}

	// On the hit path a return from libc would be mispredicted. The benchmark's hit behind the
	// probe shows the difference.
	[[gnu::always_inline]] int call_inline(unsigned long request, void *argument) const
	{
#if defined(__x86_64__) && defined(__LP64__)
		long result = SYS_ioctl;
		asm volatile("syscall"
			     : "+a"(result)
			     : "D"(long{fd_}), "S"(request), "d"(argument)
			     : "rcx", "r11", "memory");
		return static_cast<int>(-result);
#else
		return call(request, argument);
#endif
	}

	int fd_;
};

} // namespace vext::mmu
