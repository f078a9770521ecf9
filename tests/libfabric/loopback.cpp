// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "loopback.hpp"

#include <array>
#include <cstring>
#include <utility>

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

namespace test {
namespace {

Loopback *shared = nullptr;

// Takes the object that call makes.
template <typename Object> Owned<Object> own(const auto &call)
{
	Object *object = nullptr;
	REQUIRE(call(&object) == 0);
	return Owned<Object>(object);
}

Owned<fi_info> find_verbs(const std::string &port, uint64_t flags)
{
	const char *address = std::getenv("VEXT_GUEST_ADDR");
	if (!address)
		cannot_run("this needs the guest of scripts/guest");
	const Owned<fi_info> hints(fi_allocinfo());
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_CONTEXT | FI_RX_CQ_DATA;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->ep_attr->type = FI_EP_MSG;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("verbs");
	return own<fi_info>([&](auto out) {
		return fi_getinfo(FI_VERSION(1, 13), address, port.c_str(), flags, hints.get(),
				  out);
	});
}

} // namespace

Loopback &Loopback::get()
{
	if (!shared)
		shared = new Loopback;
	return *shared;
}

void Loopback::close()
{
	delete std::exchange(shared, nullptr);
}

Loopback::Loopback()
{
	static int next_port = 47600;
	const std::string port = std::to_string(next_port++);
	const auto server = find_verbs(port, FI_SOURCE), client = find_verbs(port, 0);
	fabric_ = own<fid_fabric>(
		[&](auto out) { return fi_fabric(server->fabric_attr, out, nullptr); });
	domain_ = own<fid_domain>(
		[&](auto out) { return fi_domain(fabric_.get(), client.get(), out, nullptr); });
	fi_eq_attr events{};
	events.wait_obj = FI_WAIT_UNSPEC;
	events_ = own<fid_eq>(
		[&](auto out) { return fi_eq_open(fabric_.get(), &events, out, nullptr); });
	fi_cq_attr completions{};
	completions.format = FI_CQ_FORMAT_CONTEXT;
	completions_ = own<fid_cq>(
		[&](auto out) { return fi_cq_open(domain_.get(), &completions, out, nullptr); });
	listener_ = own<fid_pep>(
		[&](auto out) { return fi_passive_ep(fabric_.get(), server.get(), out, nullptr); });
	REQUIRE(!fi_pep_bind(listener_.get(), &events_->fid, 0));
	REQUIRE(!fi_listen(listener_.get()));

	sender_ = endpoint(client.get());
	REQUIRE(!fi_connect(sender_.get(), client->dest_addr, nullptr, 0));
	receiver_ = endpoint(Owned<fi_info>(await(FI_CONNREQ)).get());
	REQUIRE(!fi_accept(receiver_.get(), nullptr, 0));
	await(FI_CONNECTED);
	await(FI_CONNECTED);
	target_mr_ = reg(target_.addr(), target_.length());
}

Use Loopback::use(char *addr, size_t length)
{
	// Before the stamp, so that it can be the registration that first touches the pages.
	return stamp_and_send(*reg(addr, length), addr, length);
}

Use Loopback::stamp_and_send(fid_mr &mr, char *addr, size_t length)
{
	stamp(addr, length);
	// Too long to be sent inline, which would not go through the registration.
	REQUIRE(length >= page && length <= target_.length());
	fi_context context{};
	REQUIRE(!fi_write(sender_.get(), addr, length, fi_mr_desc(&mr), 0,
			  reinterpret_cast<uintptr_t>(target_.addr()), fi_mr_key(target_mr_.get()),
			  &context));
	REQUIRE(eventually([&] {
		fi_cq_entry completion{};
		const ssize_t count = fi_cq_read(completions_.get(), &completion, 1);
		REQUIRE(count == 1 || count == -FI_EAGAIN);
		return count == 1;
	}));
	return {!keys_.insert(fi_mr_key(&mr)).second,
		std::memcmp(addr, target_.addr(), length) == 0};
}

Owned<fid_mr> Loopback::reg(void *addr, size_t length)
{
	auto mr = try_reg(addr, length, FI_READ | FI_WRITE | FI_REMOTE_WRITE);
	REQUIRE(mr);
	return mr;
}

Owned<fid_mr> Loopback::try_reg(void *addr, size_t length, uint64_t access)
{
	fid_mr *mr = nullptr;
	const int error = fi_mr_reg(domain_.get(), addr, length, access, 0, 0, 0, &mr, nullptr);
	return Owned<fid_mr>(error ? nullptr : mr);
}

Owned<fid_ep> Loopback::endpoint(fi_info *info)
{
	auto made = own<fid_ep>(
		[&](auto out) { return fi_endpoint(domain_.get(), info, out, nullptr); });
	REQUIRE(!fi_ep_bind(made.get(), &events_->fid, 0));
	REQUIRE(!fi_ep_bind(made.get(), &completions_->fid, FI_TRANSMIT | FI_RECV));
	REQUIRE(!fi_enable(made.get()));
	return made;
}

fi_info *Loopback::await(uint32_t wanted)
{
	alignas(fi_eq_cm_entry) std::array<char, 512> entry{};
	uint32_t event = 0;
	REQUIRE(fi_eq_sread(events_.get(), &event, entry.data(), entry.size(), 30000, 0) > 0);
	REQUIRE(event == wanted);
	return reinterpret_cast<fi_eq_cm_entry *>(entry.data())->info;
}

} // namespace test
