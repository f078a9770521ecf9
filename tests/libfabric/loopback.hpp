// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Two endpoints of one domain of libfabric's verbs provider, connected to each other in the guest.
#pragma once

#include <memory>
#include <set>

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "use.hpp"

namespace test {

struct CloseFabricObject {
	void operator()(fi_info *info) const { fi_freeinfo(info); }
	void operator()(auto *object) const { fi_close(&object->fid); }
};
template <typename Object> using Owned = std::unique_ptr<Object, CloseFabricObject>;

class Loopback {
public:
	// The program's one, opened on demand. It stays open at exit, as domains often do.
	static Loopback &get();
	static void close();
	Loopback();

	// The transfer is an RDMA write of at most a default Buffer's length.
	Use use(char *addr, size_t length);
	Owned<fid_mr> reg(void *addr, size_t length);

	// The two halves of use. The first gives null if libfabric refuses.
	Owned<fid_mr> try_reg(void *addr, size_t length, uint64_t access);
	Use stamp_and_send(fid_mr &mr, char *addr, size_t length);

private:
	Owned<fid_ep> endpoint(fi_info *info);
	fi_info *await(uint32_t wanted);

	const Buffer target_;
	Owned<fid_fabric> fabric_;
	Owned<fid_domain> domain_;
	Owned<fid_eq> events_;
	Owned<fid_cq> completions_;
	Owned<fid_pep> listener_;
	Owned<fid_ep> sender_, receiver_;
	Owned<fid_mr> target_mr_;
	std::set<uint64_t> keys_; // Soft-RoCE gives each new registration another
};

} // namespace test
