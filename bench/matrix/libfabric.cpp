// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The cache of libfabric's verbs provider in the matrix, through libfabric's public calls alone.
#include <array>
#include <cstring>

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "tests/matrix/cell.hpp"
#include "tests/matrix/machine.hpp"

namespace matrix {
namespace {

struct Close {
	void operator()(fi_info *info) const { fi_freeinfo(info); }
	void operator()(auto *object) const { fi_close(&object->fid); }
};
template <typename Object> using Owned = std::unique_ptr<Object, Close>;

// Takes the object that call makes.
template <typename Object> Owned<Object> own(const auto &call)
{
	Object *object = nullptr;
	REQUIRE(call(&object) == 0);
	return Owned<Object>(object);
}

Owned<fi_info> find_verbs(const char *port, uint64_t flags)
{
	const char *address = std::getenv("VEXT_GUEST_ADDR");
	if (!address)
		test::cannot_run("this needs the guest of scripts/guest");
	const Owned<fi_info> hints(fi_allocinfo());
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_CONTEXT | FI_RX_CQ_DATA;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->ep_attr->type = FI_EP_MSG;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("verbs");
	return own<fi_info>([&](auto out) {
		return fi_getinfo(FI_VERSION(1, 17), address, port, flags, hints.get(), out);
	});
}

// Two endpoints of one domain, connected to each other.
class Libfabric final : public Subject {
public:
	Libfabric()
	{
		const auto server = find_verbs(port, FI_SOURCE), client = find_verbs(port, 0);
		fabric_ = own<fid_fabric>(
			[&](auto out) { return fi_fabric(server->fabric_attr, out, nullptr); });
		domain_ = own<fid_domain>([&](auto out) {
			return fi_domain(fabric_.get(), client.get(), out, nullptr);
		});
		fi_eq_attr events{.wait_obj = FI_WAIT_UNSPEC};
		events_ = own<fid_eq>(
			[&](auto out) { return fi_eq_open(fabric_.get(), &events, out, nullptr); });
		fi_cq_attr completions{.format = FI_CQ_FORMAT_CONTEXT};
		completions_ = own<fid_cq>([&](auto out) {
			return fi_cq_open(domain_.get(), &completions, out, nullptr);
		});
		listener_ = own<fid_pep>([&](auto out) {
			return fi_passive_ep(fabric_.get(), server.get(), out, nullptr);
		});
		REQUIRE(!fi_pep_bind(listener_.get(), &events_->fid, 0));
		REQUIRE(!fi_listen(listener_.get()));

		sender_ = endpoint(client.get());
		REQUIRE(!fi_connect(sender_.get(), client->dest_addr, nullptr, 0));
		receiver_ = endpoint(Owned<fi_info>(await(FI_CONNREQ)).get());
		REQUIRE(!fi_accept(receiver_.get(), nullptr, 0));
		await(FI_CONNECTED);
		await(FI_CONNECTED);
		target_mr_ = reg(target_.addr(), FI_REMOTE_WRITE);
		REQUIRE(target_mr_);
	}

	Use use(char *buffer, bool writable) override
	{
		const auto mr = reg(buffer, writable ? FI_READ | FI_WRITE : FI_WRITE);
		if (!mr)
			return {};
		test::stamp(buffer, buffer_length);
		// Too long to be sent inline, which would not go through the registration.
		fi_context context{};
		REQUIRE(!fi_write(sender_.get(), buffer, buffer_length, fi_mr_desc(mr.get()), 0,
				  reinterpret_cast<uintptr_t>(target_.addr()),
				  fi_mr_key(target_mr_.get()), &context));
		fi_cq_entry completion{};
		REQUIRE(test::eventually([&] {
			const ssize_t count = fi_cq_read(completions_.get(), &completion, 1);
			REQUIRE(count == 1 || count == -FI_EAGAIN);
			return count == 1;
		}));
		// Soft-RoCE gives each new registration another key.
		const uint64_t key = fi_mr_key(mr.get());
		return {std::exchange(last_key_, key) == key ? Use::hit : Use::miss,
			std::memcmp(buffer, target_.addr(), buffer_length) == 0};
	}

private:
	static constexpr const char *port = "47592";

	Owned<fid_ep> endpoint(fi_info *info)
	{
		auto made = own<fid_ep>(
			[&](auto out) { return fi_endpoint(domain_.get(), info, out, nullptr); });
		REQUIRE(!fi_ep_bind(made.get(), &events_->fid, 0));
		REQUIRE(!fi_ep_bind(made.get(), &completions_->fid, FI_TRANSMIT | FI_RECV));
		REQUIRE(!fi_enable(made.get()));
		return made;
	}

	fi_info *await(uint32_t wanted)
	{
		alignas(fi_eq_cm_entry) std::array<char, 512> entry{};
		uint32_t event = 0;
		REQUIRE(fi_eq_sread(events_.get(), &event, entry.data(), entry.size(), 30000, 0) >
			0);
		REQUIRE(event == wanted);
		return reinterpret_cast<fi_eq_cm_entry *>(entry.data())->info;
	}

	Owned<fid_mr> reg(void *addr, uint64_t access)
	{
		fid_mr *mr = nullptr;
		const int error = fi_mr_reg(domain_.get(), addr, buffer_length, access, 0, 0, 0,
					    &mr, nullptr);
		return Owned<fid_mr>(error ? nullptr : mr);
	}

	const test::Buffer target_{buffer_length};
	Owned<fid_fabric> fabric_;
	Owned<fid_domain> domain_;
	Owned<fid_eq> events_;
	Owned<fid_cq> completions_;
	Owned<fid_pep> listener_;
	Owned<fid_ep> sender_, receiver_;
	Owned<fid_mr> target_mr_;
	uint64_t last_key_ = 0;
};

} // namespace

TEST(libfabric)
{
	on_prepared_machine([] {
		Libfabric cache;
		measure_all(cache);
		return true;
	});
}

} // namespace matrix
