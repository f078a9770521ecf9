// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An io_uring, to pin memory and to change it from a kernel worker.
#pragma once

#include <liburing.h>

#include "memory.hpp"

namespace test {

class Ring {
public:
	Ring() { REQUIRE(io_uring_queue_init(2, &ring_, 0) == 0); }
	Ring(const Ring &) = delete;
	Ring &operator=(const Ring &) = delete;
	~Ring() { io_uring_queue_exit(&ring_); }

	// The same long-term pin as ibv_reg_mr takes.
	void pin(const Pages &pages) { pin(pages.at(0), pages.bytes()); }
	void pin(void *start, size_t length)
	{
		const iovec buffer{start, length};
		REQUIRE(io_uring_register_buffers(&ring_, &buffer, 1) == 0);
	}

	void unpin() { REQUIRE(io_uring_unregister_buffers(&ring_) == 0); }

	void advise(void *start, int advice)
	{
		io_uring_prep_madvise(io_uring_get_sqe(&ring_), start, static_cast<off_t>(page),
				      advice);
		io_uring_cqe *completion = nullptr;
		REQUIRE(io_uring_submit(&ring_) == 1 &&
			io_uring_wait_cqe(&ring_, &completion) == 0);
		REQUIRE(completion->res == 0);
	}

private:
	io_uring ring_{};
};

} // namespace test
