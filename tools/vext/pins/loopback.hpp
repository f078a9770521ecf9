// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An RDMA device with a queue pair that is connected to itself.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>

#include <infiniband/verbs.h>

#include "error.hpp"
#include "pinner.hpp"

namespace vext {

// It moves bytes between the caller's registered memory and a buffer of its own, for one thread at
// a time. rdma() returns the status of its completion. Other failures throw PinError.
class Loopback final : public Pinner {
public:
	struct Options {
		// Without it only read() works, and no memory is ever open to a peer.
		bool remote_access;
		// A packet is sent again after 4.096 microseconds times 2 to this power.
		uint8_t ack_timeout;
		std::chrono::seconds completion_timeout;
		// 0 is the first port that is active and has an address.
		uint8_t port = 0;
	};

	// Memory as a work request names it.
	struct Memory {
		const void *addr;
		uint32_t key;
	};

	static constexpr size_t buffer_size = 4096;

	Loopback(ibv_device *device, const Options &options);
	Loopback(const Loopback &) = delete;
	Loopback &operator=(const Loopback &) = delete;

	// Does the destructor's work, and returns false if any of it fails, as it does when a
	// registration has been left behind.
	bool close();

	ibv_pd *pd() const override { return pd_.get(); }
	uint8_t port() const override { return address_.port_num; }
	ibv_mr *reg(void *addr, size_t length, unsigned access) noexcept override;
	int dereg(ibv_mr *mr) noexcept override { return ibv_dereg_mr(mr); }
	// Sends the word to the buffer.
	uint64_t read(ibv_mr &mr, const void *addr) override;

	char *buffer() { return buffer_.data(); }
	Memory local_buffer() const { return {buffer_.data(), buffer_mr_->lkey}; }
	Memory remote_buffer() const { return {buffer_.data(), buffer_mr_->rkey}; }

	// Makes an RDMA read or write.
	ibv_wc_status rdma(ibv_wr_opcode opcode, Memory local, Memory remote, size_t length);
	// Replaces the queue pair, which a failed transfer leaves unusable.
	void reconnect();

private:
	template <typename T> using Owned = std::unique_ptr<T, int (*)(T *)>;

	unsigned rights() const;
	ibv_wc_status send(Memory from, size_t length);
	Owned<ibv_qp> connect() const;
	void post(ibv_send_wr request, Memory local, size_t length);
	ibv_wc_status wait_for_completion();

	alignas(buffer_size) std::array<char, buffer_size> buffer_{};
	Options options_;
	Owned<ibv_context> context_;
	ibv_ah_attr address_;
	Owned<ibv_pd> pd_;
	Owned<ibv_mr> buffer_mr_;
	Owned<ibv_cq> cq_;
	Owned<ibv_qp> qp_;
};

} // namespace vext
