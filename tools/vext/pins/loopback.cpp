// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "loopback.hpp"

#include <netinet/in.h>
#include <sched.h>

#include <cerrno>
#include <cstring>
#include <optional>

namespace vext {
namespace {

template <typename T>
std::unique_ptr<T, int (*)(T *)> own(T *object, int (*destroy)(T *), const char *failure)
{
	if (!object)
		throw PinError(failure, errno);
	return {object, destroy};
}

template <typename Owner> bool destroy(Owner &owner)
{
	return owner.get_deleter()(owner.release()) == 0;
}

// An IPv4 address if the port has one: a link-local one may not be usable yet.
std::optional<ibv_gid_entry> own_gid(ibv_context *context, uint8_t port, int table_length)
{
	std::optional<ibv_gid_entry> first;
	for (int index = 0; index < table_length; index++) {
		ibv_gid_entry entry{};
		if (ibv_query_gid_ex(context, port, static_cast<uint32_t>(index), &entry, 0))
			continue;
		in6_addr address{};
		std::memcpy(&address, entry.gid.raw, sizeof(address));
		if (IN6_IS_ADDR_V4MAPPED(&address))
			return entry;
		if (!first)
			first = entry;
	}
	return first;
}

ibv_ah_attr own_address(ibv_context *context, uint8_t wanted_port)
{
	ibv_device_attr device{};
	if (const int error = ibv_query_device(context, &device))
		throw PinError("cannot query it", error);
	for (unsigned number = 1; number <= device.phys_port_cnt; number++) {
		if (wanted_port && number != wanted_port)
			continue;
		ibv_ah_attr address{};
		address.port_num = static_cast<uint8_t>(number);
		ibv_port_attr port{};
		if (ibv_query_port(context, address.port_num, &port) ||
		    port.state != IBV_PORT_ACTIVE)
			continue;
		address.dlid = port.lid;
		if (port.link_layer != IBV_LINK_LAYER_ETHERNET &&
		    !(port.flags & IBV_QPF_GRH_REQUIRED))
			return address;
		if (const auto entry = own_gid(context, address.port_num, port.gid_tbl_len)) {
			address.is_global = 1;
			address.grh.dgid = entry->gid;
			address.grh.sgid_index = static_cast<uint8_t>(entry->gid_index);
			address.grh.hop_limit = 1;
			return address;
		}
	}
	if (wanted_port > device.phys_port_cnt)
		throw PinError("it has no such port");
	throw PinError(wanted_port ? "that port is not active, or has no address"
				   : "it has no active port with an address");
}

ibv_sge to_sge(Loopback::Memory memory, size_t length)
{
	return {reinterpret_cast<uintptr_t>(memory.addr), static_cast<uint32_t>(length),
		memory.key};
}

} // namespace

Loopback::Loopback(ibv_device *device, const Options &options)
	: options_(options),
	  context_(own(ibv_open_device(device), ibv_close_device, "cannot open it")),
	  address_(own_address(context_.get(), options.port)),
	  pd_(own(ibv_alloc_pd(context_.get()), ibv_dealloc_pd, "cannot allocate a PD")),
	  buffer_mr_(own(reg(buffer_.data(), buffer_.size(), rights()), ibv_dereg_mr,
			 "cannot register memory")),
	  cq_(own(ibv_create_cq(context_.get(), 2, nullptr, nullptr, 0), ibv_destroy_cq,
		  "cannot create a CQ")),
	  qp_(connect())
{
}

bool Loopback::close()
{
	return destroy(qp_) && destroy(cq_) && destroy(buffer_mr_) && destroy(pd_) &&
	       destroy(context_);
}

ibv_mr *Loopback::reg(void *addr, size_t length, unsigned access) noexcept
{
	return ibv_reg_mr_iova2(pd_.get(), addr, length, reinterpret_cast<uintptr_t>(addr), access);
}

uint64_t Loopback::read(ibv_mr &mr, const void *addr)
{
	uint64_t word = 0;
	std::memset(buffer(), 0, sizeof(word));
	if (const ibv_wc_status status = send({addr, mr.lkey}, sizeof(word));
	    status != IBV_WC_SUCCESS)
		throw PinError(std::string("a send to itself failed: ") +
			       ibv_wc_status_str(status));
	std::memcpy(&word, buffer(), sizeof(word));
	return word;
}

ibv_wc_status Loopback::send(Memory from, size_t length)
{
	ibv_sge to = to_sge(local_buffer(), length);
	ibv_recv_wr receive{0, nullptr, &to, 1}, *bad = nullptr;
	if (const int error = ibv_post_recv(qp_.get(), &receive, &bad))
		throw PinError("cannot post a receive", error);
	ibv_send_wr request{};
	request.opcode = IBV_WR_SEND;
	post(request, from, length);
	// The send and the receive each complete, in either order.
	const ibv_wc_status first = wait_for_completion();
	return first == IBV_WC_SUCCESS ? wait_for_completion() : first;
}

ibv_wc_status Loopback::rdma(ibv_wr_opcode opcode, Memory local, Memory remote, size_t length)
{
	ibv_send_wr request{};
	request.opcode = opcode;
	request.wr.rdma = {reinterpret_cast<uintptr_t>(remote.addr), remote.key};
	post(request, local, length);
	return wait_for_completion();
}

void Loopback::reconnect()
{
	if (!destroy(qp_))
		throw PinError("cannot destroy a queue pair");
	qp_ = connect();
}

unsigned Loopback::rights() const
{
	constexpr unsigned remote = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
	return IBV_ACCESS_LOCAL_WRITE | (options_.remote_access ? remote : 0);
}

Loopback::Owned<ibv_qp> Loopback::connect() const
{
	ibv_qp_init_attr init{};
	init.send_cq = init.recv_cq = cq_.get();
	init.cap = {2, 1, 1, 1, 0};
	init.qp_type = IBV_QPT_RC;
	init.sq_sig_all = 1;
	auto qp =
		own(ibv_create_qp(pd_.get(), &init), ibv_destroy_qp, "cannot create a queue pair");

	ibv_qp_attr attr{};
	attr.ah_attr = address_;
	attr.port_num = attr.ah_attr.port_num;
	attr.path_mtu = IBV_MTU_256;
	attr.dest_qp_num = qp->qp_num;
	attr.min_rnr_timer = 12;
	attr.timeout = options_.ack_timeout;
	attr.retry_cnt = attr.rnr_retry = 6;
	if (options_.remote_access) {
		attr.qp_access_flags = rights();
		attr.max_rd_atomic = attr.max_dest_rd_atomic = 1;
	}
	const auto enter = [&](ibv_qp_state state, int mask) {
		attr.qp_state = state;
		if (const int error = ibv_modify_qp(qp.get(), &attr, IBV_QP_STATE | mask))
			throw PinError("cannot connect a queue pair to itself", error);
	};
	enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	enter(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
				   IBV_QP_MAX_QP_RD_ATOMIC);
	return qp;
}

void Loopback::post(ibv_send_wr request, Memory local, size_t length)
{
	ibv_sge sge = to_sge(local, length);
	request.sg_list = &sge;
	request.num_sge = 1;
	ibv_send_wr *bad = nullptr;
	if (const int error = ibv_post_send(qp_.get(), &request, &bad))
		throw PinError("cannot post a send", error);
}

ibv_wc_status Loopback::wait_for_completion()
{
	const auto deadline = std::chrono::steady_clock::now() + options_.completion_timeout;
	ibv_wc completion{};
	int polled = 0;
	while ((polled = ibv_poll_cq(cq_.get(), 1, &completion)) == 0 &&
	       std::chrono::steady_clock::now() < deadline)
		sched_yield();
	if (polled != 1)
		throw PinError("a send to itself did not complete");
	return completion.status;
}

} // namespace vext
