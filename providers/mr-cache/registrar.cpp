// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "registrar.hpp"

namespace vext::cache {
namespace {

// Initial-exec, as the first use of any other kind takes a lock of the dynamic linker's.
[[gnu::tls_model("initial-exec")]] constinit thread_local unsigned registering = 0;

uint64_t bytes_of(const vext_mr &mr)
{
	return Range::of(mr.addr, mr.length).pages().length();
}

} // namespace

bool is_registering()
{
	return registering;
}

bool Registrar::uses(const vext_mr_registrar &callbacks) const
{
	return callbacks.reg == callbacks_.reg && callbacks.dereg == callbacks_.dereg &&
	       callbacks.arg == callbacks_.arg && callbacks.reg_dmabuf == callbacks_.reg_dmabuf;
}

Result<vext_mr> Registrar::reg(const Pd &pd, Range range, uint32_t access, const Dmabuf *dmabuf)
{
	vext_mr made{sizeof(made), 0, 0, access, range.addr(), range.length(), nullptr, nullptr};
	errno = 0;
	registering++;
	if (dmabuf && callbacks_.reg) {
		const vext_mr_dmabuf_request request{sizeof(request), access,	   dmabuf->offset,
						     made.length,     range.start, dmabuf->fd};
		made.mr = callbacks_.reg_dmabuf(callbacks_.arg, pd.pd, &request, &made.context);
	} else if (dmabuf && !verbs().reg_dmabuf_mr) {
		errno = EOPNOTSUPP;
	} else if (dmabuf) {
		made.mr = verbs().reg_dmabuf_mr(pd.pd, dmabuf->offset, made.length, range.start,
						dmabuf->fd, static_cast<int>(access));
	} else if (callbacks_.reg) {
		const vext_mr_request request{sizeof(request), access, made.addr, made.length};
		made.mr = callbacks_.reg(callbacks_.arg, pd.pd, &request, &made.context);
	} else {
		made.mr = verbs().reg_mr_iova2(pd.pd, made.addr, made.length, range.start, access);
	}
	registering--;
	if (!made.mr)
		return last_error();
	made.lkey = made.mr->lkey;
	made.rkey = made.mr->rkey;
	pinned_bytes_ += bytes_of(made);
	return made;
}

// Without callbacks the context is ours, and says that this has been done.
Refusal Registrar::prepare_to_keep(vext_mr &mr)
{
	if (untracked_ || !fork_tracking_.is_on())
		return {};
	if (keeps_nothing() || fork_tracking_.known() == ForkTracking::unknown)
		return VEXT_MR_BYPASS_FORK_TRACKING;
	if (verbs().dofork_range(mr.addr, mr.length))
		return VEXT_MR_BYPASS_UNSTABLE;
	mr.context = this;
	return {};
}

int Registrar::dereg(const Pd &pd, const vext_mr &mr) noexcept
{
	// A program that has closed all its descriptors will make no more verbs calls, but we
	// would. libibverbs would then write the command into whatever file has the device's
	// number.
	if (pd.device_file && FileIdentity::of(pd.device->cmd_fd) != pd.device_file) {
		failures_++;
		return EBADF;
	}
	if (!callbacks_.dereg && mr.context)
		mr.mr->length = 0;
	errno = 0;
	const int result = callbacks_.dereg ? callbacks_.dereg(callbacks_.arg, mr.mr, mr.context)
					    : verbs().dereg_mr(mr.mr);
	if (!result) {
		pinned_bytes_ -= bytes_of(mr);
		return 0;
	}
	failures_++;
	// Some callbacks, and some providers, give -1 with errno or a negated errno value.
	return result == -1 ? last_error().code : std::abs(result);
}

} // namespace vext::cache
