// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <sched.h>

#include <array>
#include <chrono>
#include <cstring>
#include <mutex>

#include "device.hpp"
#include "harness.hpp"

namespace test {
namespace {

class Verbs final : public Device {
public:
	Verbs()
	{
		ibv_device **devices = ibv_get_device_list(nullptr);
		if (!devices || !devices[0])
			cannot_run("no RDMA device");
		context_ = ibv_open_device(devices[0]);
		ibv_free_device_list(devices);
		REQUIRE(context_ && (pd_ = ibv_alloc_pd(context_)));
		REQUIRE((cq_ = ibv_create_cq(context_, 4, nullptr, nullptr, 0)));
		REQUIRE((scratch_mr_ = ibv_reg_mr_iova2(
				 pd_, scratch_.data(), scratch_.size(),
				 reinterpret_cast<uintptr_t>(scratch_.data()), rights)));
		connect();
	}

	~Verbs() override
	{
		// Each fails if a registration has been left behind.
		REQUIRE(!ibv_destroy_qp(qp_) && !ibv_destroy_cq(cq_) && !ibv_dereg_mr(scratch_mr_));
		REQUIRE(!ibv_dealloc_pd(pd_) && !ibv_close_device(context_));
	}

	ibv_pd *pd() override { return pd_; }

	ibv_mr *reg(void *addr, size_t length, unsigned access) override
	{
		return ibv_reg_mr_iova2(pd_, addr, length, reinterpret_cast<uintptr_t>(addr),
					access);
	}

	int dereg(ibv_mr *mr) override { return ibv_dereg_mr(mr); }

	bool read(uint32_t lkey, const void *addr, size_t length, void *out) override
	{
		const std::lock_guard guard(lock_);
		const bool moved = move(IBV_WR_RDMA_WRITE, lkey, addr, scratch_mr_->rkey,
					scratch_.data(), length);
		std::memcpy(out, scratch_.data(), length);
		return moved;
	}

	bool write(uint32_t lkey, void *addr, size_t length, const void *in) override
	{
		const std::lock_guard guard(lock_);
		std::memcpy(scratch_.data(), in, length);
		return move(IBV_WR_RDMA_READ, lkey, addr, scratch_mr_->rkey, scratch_.data(),
			    length);
	}

	bool remote_read(uint32_t rkey, const void *addr, size_t length, void *out) override
	{
		const std::lock_guard guard(lock_);
		const bool moved = move(IBV_WR_RDMA_READ, scratch_mr_->lkey, scratch_.data(), rkey,
					addr, length);
		std::memcpy(out, scratch_.data(), length);
		return moved;
	}

private:
	static constexpr unsigned rights =
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

	ibv_ah_attr own_address()
	{
		ibv_port_attr port{};
		REQUIRE(!ibv_query_port(context_, 1, &port));
		ibv_ah_attr address{};
		address.port_num = 1;
		address.dlid = port.lid;
		address.is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET;
		address.grh.hop_limit = 1;
		// An IPv4 address if there is one: a link-local one may not be ready yet.
		for (int index = std::min(port.gid_tbl_len, 16); index--;) {
			REQUIRE(!ibv_query_gid(context_, 1, index, &address.grh.dgid));
			address.grh.sgid_index = static_cast<uint8_t>(index);
			if (!address.grh.dgid.global.subnet_prefix &&
			    address.grh.dgid.raw[10] == 0xff)
				break;
		}
		return address;
	}

	void connect()
	{
		ibv_qp_init_attr init{};
		init.send_cq = init.recv_cq = cq_;
		init.cap = {2, 1, 1, 1, 0};
		init.qp_type = IBV_QPT_RC;
		init.sq_sig_all = 1;
		REQUIRE((qp_ = ibv_create_qp(pd_, &init)));

		ibv_qp_attr attr{};
		attr.port_num = 1;
		attr.qp_access_flags = rights;
		attr.path_mtu = IBV_MTU_1024;
		attr.dest_qp_num = qp_->qp_num;
		attr.max_rd_atomic = attr.max_dest_rd_atomic = 1;
		attr.timeout = 20;
		attr.retry_cnt = attr.rnr_retry = 7;
		attr.ah_attr = own_address();
		const auto enter = [&](ibv_qp_state state, int mask) {
			attr.qp_state = state;
			REQUIRE(!ibv_modify_qp(qp_, &attr, IBV_QP_STATE | mask));
		};
		enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
		enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
					   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
		enter(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					   IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
	}

	bool move(ibv_wr_opcode opcode, uint32_t lkey, const void *local, uint32_t rkey,
		  const void *remote, size_t length)
	{
		ibv_sge sge{reinterpret_cast<uintptr_t>(local), static_cast<uint32_t>(length),
			    lkey};
		ibv_send_wr request{}, *bad = nullptr;
		request.sg_list = &sge;
		request.num_sge = 1;
		request.opcode = opcode;
		request.wr.rdma = {reinterpret_cast<uintptr_t>(remote), rkey};
		REQUIRE(!ibv_post_send(qp_, &request, &bad));

		const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
		ibv_wc completion{};
		while (ibv_poll_cq(cq_, 1, &completion) == 0) {
			REQUIRE(std::chrono::steady_clock::now() < deadline);
			sched_yield();
		}
		if (completion.status == IBV_WC_SUCCESS)
			return true;
		// An error ends the queue pair.
		REQUIRE(!ibv_destroy_qp(qp_));
		connect();
		return false;
	}

	ibv_context *context_ = nullptr;
	ibv_pd *pd_ = nullptr;
	ibv_cq *cq_ = nullptr;
	ibv_qp *qp_ = nullptr;
	std::mutex lock_;
	alignas(max_transfer) std::array<char, max_transfer> scratch_{};
	ibv_mr *scratch_mr_ = nullptr;
};

} // namespace

std::unique_ptr<Device> open_verbs()
{
	return std::make_unique<Verbs>();
}

bool device_is_verbs()
{
	const char *chosen = std::getenv("VEXT_TEST_PINS");
	return chosen ? std::string(chosen) == "verbs" : std::getenv("VEXT_GUEST") != nullptr;
}

std::unique_ptr<Device> open_device()
{
	return device_is_verbs() ? open_verbs() : open_io_uring();
}

} // namespace test
