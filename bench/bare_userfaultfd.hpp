// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The least that any userfaultfd monitor pays: one registration, and a thread that reads events.
#pragma once

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <thread>

#include "tests/support/harness.hpp"
#include "util/fd.hpp"

namespace bench {

class BareUserfaultfd {
public:
	BareUserfaultfd()
	{
		uffdio_api api{UFFD_API, UFFD_FEATURE_EVENT_UNMAP, 0};
		REQUIRE(ioctl(fd_.get(), UFFDIO_API, &api) == 0);
		reader_ = std::jthread([this](const std::stop_token &stop) {
			uffd_msg message;
			for (pollfd wanted{fd_.get(), POLLIN, 0}; !stop.stop_requested();)
				if (poll(&wanted, 1, 20) > 0)
					fd_.read(&message, sizeof(message));
		});
	}

	void follow(void *addr, size_t length)
	{
		uffdio_register request{
			{reinterpret_cast<uintptr_t>(addr), length}, UFFDIO_REGISTER_MODE_WP, 0};
		REQUIRE(ioctl(fd_.get(), UFFDIO_REGISTER, &request) == 0);
	}

	void probe(void *addr, size_t length)
	{
		uffdio_continue request{{reinterpret_cast<uintptr_t>(addr), length},
					UFFDIO_CONTINUE_MODE_DONTWAKE,
					0};
		REQUIRE(ioctl(fd_.get(), UFFDIO_CONTINUE, &request) && errno == EINVAL);
	}

private:
	const vext::Fd fd_{static_cast<int>(
		syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY))};
	std::jthread reader_;
};

} // namespace bench
