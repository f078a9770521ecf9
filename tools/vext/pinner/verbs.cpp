// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <cstring>

#include "pinner.hpp"
#include "tools/vext/pins/loopback.hpp"

namespace vext::tool {
namespace {

Loopback::Options send_only(uint8_t port)
{
	return {
		.remote_access = false,
		.ack_timeout = 17, // half a second
		.completion_timeout = std::chrono::seconds(10),
		.port = port,
	};
}

class VerbsPinner final : public Pinner {
public:
	VerbsPinner(ibv_device *device, uint8_t port) : loopback_(device, send_only(port)) {}

	std::string name() const override { return ibv_get_device_name(pd()->context->device); }
	ibv_pd *pd() const override { return loopback_.pd(); }
	uint8_t port() const override { return loopback_.port(); }

	ibv_mr *reg(void *addr, size_t length, unsigned access) noexcept override
	{
		return loopback_.reg(addr, length, access);
	}

	int dereg(ibv_mr *mr) noexcept override { return ibv_dereg_mr(mr); }

	uint64_t read(ibv_mr &mr, const void *addr) override
	{
		uint64_t word = 0;
		std::memset(loopback_.buffer(), 0, sizeof(word));
		const ibv_wc_status status = loopback_.send({addr, mr.lkey}, sizeof(word));
		if (status != IBV_WC_SUCCESS)
			throw PinError(std::string("a send to itself failed: ") +
				       ibv_wc_status_str(status));
		std::memcpy(&word, loopback_.buffer(), sizeof(word));
		return word;
	}

private:
	Loopback loopback_;
};

} // namespace

std::unique_ptr<Pinner> open_verbs_pinner(ibv_device *device, uint8_t port)
{
	return std::make_unique<VerbsPinner>(device, port);
}

} // namespace vext::tool
