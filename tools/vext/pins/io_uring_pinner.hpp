// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <memory>

#include "fixed_buffers.hpp"
#include "pinner.hpp"
#include "util/abi.hpp"

namespace vext {

// Pins with fixed buffers, which are always writable.
class IoUringPinner final : public Pinner {
public:
	ibv_mr *reg(void *addr, size_t length, unsigned) noexcept override
	{
		return pointer_call([&]() -> Result<ibv_mr *> {
			try {
				return std::make_unique<Pin>(iovec{addr, length}).release();
			} catch (const PinError &error) {
				return Error{error.code};
			}
		});
	}

	int dereg(ibv_mr *mr) noexcept override
	{
		const std::unique_ptr<Pin> pin(static_cast<Pin *>(mr));
		pin->ring.unpin_all();
		return 0;
	}

	uint64_t read(ibv_mr &mr, const void *addr) override
	{
		uint64_t word = 0;
		if (const int error =
			    static_cast<Pin &>(mr).ring.read(0, addr, sizeof(word), &word))
			throw PinError("a write from a fixed buffer failed", error);
		return word;
	}

private:
	// Each pin has a ring of its own, which works on kernels too old to replace a ring's
	// buffers.
	struct Pin : ibv_mr {
		explicit Pin(const iovec &buffer)
			: ibv_mr{nullptr, nullptr, buffer.iov_base, buffer.iov_len},
			  ring({&buffer, 1})
		{
		}

		FixedBuffers ring;
	};
};

} // namespace vext
