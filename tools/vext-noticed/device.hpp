// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the daemon needs of a port. umad.cpp has the real one.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "providers/sa-notice/protocol/notice.hpp"
#include "providers/sa-notice/protocol/ports.hpp"

namespace vext::notices {

using Gid = std::array<uint8_t, 16>;

// The QP of the general services, which the SA is among.
constexpr uint32_t gsi_qp = 1;

struct Address {
	uint16_t lid = 0;
	uint32_t qp = gsi_qp;
	uint8_t sl = 0;
	uint16_t pkey_index = 0;

	bool operator==(const Address &) const = default;
};

struct Packet {
	Address peer;
	std::vector<uint8_t> mad;
};

// An active port's place in its subnet. The SA's records hold for only one such place.
struct Attachment {
	Gid gid{};
	uint16_t lid = 0;
	Address sa;

	bool operator==(const Attachment &) const = default;
};

class Device {
public:
	virtual ~Device() = default;
	// Nothing while the port is not active. This asks nothing of the subnet.
	virtual std::optional<Attachment> attachment() = 0;
	// A response is let in for timeout_ms. Gives 0 or an errno value.
	virtual int send(const Packet &packet, int timeout_ms) = 0;
	// What has arrived since the last call.
	virtual std::vector<Packet> receive() = 0;
};

class Devices {
public:
	// As find_port().
	virtual Result<PortName> find(const PortName &wanted) = 0;
	// Throws std::system_error.
	virtual std::unique_ptr<Device> open(const PortName &port) = 0;

protected:
	~Devices() = default;
};

} // namespace vext::notices
