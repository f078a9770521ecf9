// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// io_uring's fixed buffers, which pin pages as ibv_reg_mr does but need no RDMA device.
#pragma once

#include <linux/io_uring.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <cstdint>
#include <span>

#include "error.hpp"
#include "util/fd.hpp"

namespace vext {

// A ring with a table of pinned buffers. Each int result is 0 or an errno value. If the ring itself
// fails, PinError is thrown.
class FixedBuffers {
public:
	// Pins each buffer in the slot of its index. From Linux 5.13 on, a null buffer leaves its
	// slot empty.
	explicit FixedBuffers(std::span<const iovec> buffers);

	// Pins another buffer in a slot, or empties the slot if the buffer is null. Needs
	// Linux 5.13. Thread safe.
	int replace(uint32_t slot, iovec buffer) noexcept;
	// Unpins every buffer now. After the destructor alone, the kernel does so only later.
	void unpin_all() noexcept;

	// Copy at most 4096 bytes out of or into the pages that a slot has pinned for addr. Only
	// one thread may transfer at a time.
	int read(uint32_t slot, const void *addr, size_t length, void *out);
	int write(uint32_t slot, void *addr, size_t length, const void *in);
	// As madvise, but the ring does it. It counts as a transfer, and needs no buffer.
	int advise(void *addr, size_t length, int advice);

private:
	// Memory that the ring shares with the kernel.
	class Area {
	public:
		Area(const Fd &ring, off_t which, size_t length);
		~Area();
		Area(const Area &) = delete;
		Area &operator=(const Area &) = delete;

		template <typename T> T *at(size_t offset) const
		{
			return reinterpret_cast<T *>(static_cast<char *>(addr_) + offset);
		}

	private:
		void *addr_;
		size_t length_;
	};

	int transfer(uint8_t opcode, const Fd &file, uint32_t slot, const void *addr,
		     size_t length);
	int submit(const io_uring_sqe &request);
	int wait_for_result();
	void drain_pipe(void *out, size_t length);

	io_uring_params layout_{};
	Fd ring_;
	Area submissions_, requests_, completions_;
	// A fixed buffer can only be copied to or from a file, so the bytes pass through a pipe.
	Fd pipe_out_, pipe_in_;
};

} // namespace vext
