// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "userfaultfd.hpp"

#include <fcntl.h>

#include <array>

#include "util/explain.hpp"

namespace vext::mmu {

Result<KeptFd> open_userfaultfd(bool &with_files)
{
	auto fd = KeptFd::from(
		syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY));
	if (!fd)
		return explain(fd.error(),
			       fd.error().code == EPERM
				       ? "the userfaultfd system call is denied (seccomp?)"
				       : "the userfaultfd system call failed");

	const auto enable = [&](uint64_t more) {
		uffdio_api api{UFFD_API,
			       more | UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMAP |
				       UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_PAGEFAULT_FLAG_WP,
			       0};
		return !ioctl(fd->unchecked(), UFFDIO_API, &api);
	};
	with_files = with_files && enable(UFFD_FEATURE_WP_ASYNC);
	if (!with_files && !enable(0))
		return explain(last_error(),
			       "this kernel's userfaultfd lacks events or write-protect mode");
	return fd;
}

int Userfaultfd::follow(Range pages) const
{
	uffdio_register request{};
	request.range = {pages.start, pages.length()};
	request.mode = UFFDIO_REGISTER_MODE_WP;
	return call(UFFDIO_REGISTER, &request);
}

int Userfaultfd::unfollow(Range pages) const
{
	// Older kernels let us undo the work of another userfaultfd, but none lets us follow it.
	if (const int error = follow(pages))
		return error;
	// By the odd address, vext-bpf tells our call from one that may undo ours.
	const uffdio_range range{pages.start, pages.length()};
	alignas(2) std::array<char, 1 + sizeof(range)> argument{};
	std::memcpy(&argument[1], &range, sizeof(range));
	return call(UFFDIO_UNREGISTER, &argument[1]);
}

} // namespace vext::mmu
