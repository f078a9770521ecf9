// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The verbs that we stand in for. Whatever goes wrong on our side, the call goes on to libibverbs,
// so every error that the program sees is libibverbs' own.
#include "next.hpp"
#include "ours.hpp"
#include "spans.hpp"
#include "util/shortage.hpp"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace vext::preload {
namespace {

// Makes a call that needs pinned memory or the device's resources, and that says whether it lacked
// them. Without us, what is idle would not be taking any.
template <typename Call> void with_room(Call &&lacked_room)
{
	const int saved = errno;
	if (!lacked_room() || Inside::now ||
	    !ours([](Adapter &adapter) { return adapter.may_have_room(); }))
		return;
	errno = saved;
	after_releasing([](Adapter &adapter) { return adapter.release_idle(); }, lacked_room);
}

template <typename Create> auto *create_queue(Create &&create)
{
	decltype(create()) queue = nullptr;
	with_room([&] { return !(queue = create()) && errno == ENOMEM; });
	return queue;
}

// range is the CPU's view of the memory, or empty if that is not known.
template <typename Register>
ibv_mr *pass_through(ibv_pd *pd, Range range, unsigned access, adapter::Pass why, Register &&real)
{
	ibv_mr *mr = nullptr;
	with_room([&] {
		// One of libibverbs' registration calls may make another.
		const Inside inside;
		const DeferSignals defer_signals;
		mr = real();
		return !mr && is_shortage(errno, pd->context, range, access);
	});
	// One of ours may have had its address, and been deregistered behind our back.
	if (mr)
		Span(mr).forget();
	if (mr && !Inside::now && vext::adapter::options().wants_counts())
		ours([&](Adapter &adapter) {
			adapter.count(why);
			adapter.count(adapter::asked);
			adapter.count(adapter::passed);
			adapter.count(adapter::made);
			return true;
		});
	return mr;
}

ibv_mr *reg(ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access,
	    const void *caller)
{
	ibv_mr *mr = nullptr;
	auto why_not = adapter::Pass::not_by_address;
	if (!Inside::now && iova == reinterpret_cast<uintptr_t>(addr))
		ours_quickly([&](Adapter &adapter) {
			mr = adapter.lend(pd, addr, length, access, caller, why_not);
			if (mr)
				adapter.count(adapter::asked);
			return true;
		});
	return mr ? mr : pass_through(pd, Range::of(addr, length), access, why_not, [&] {
		return next().reg_mr(pd, addr, length, iova, access);
	});
}

// For the calls that not every libibverbs has.
template <typename Function, typename... Arguments>
ibv_mr *reg_if_present(Function *real, ibv_pd *pd, Arguments... arguments)
{
	if (real)
		return pass_through(pd, {}, 0, adapter::Pass::not_by_address,
				    [&] { return real(pd, arguments...); });
	errno = EOPNOTSUPP;
	return nullptr;
}

// Makes an MR the program's own.
void give_away(ibv_mr *mr)
{
	ours([&](Adapter &adapter) {
		if (const auto domain = adapter.find(mr->pd))
			domain->give_away(mr);
		return true;
	});
}

// Null too if this thread is inside the adapter, as when a signal handler has called exit. The call
// that it has interrupted is still using the cache.
std::shared_ptr<Domain> domain_to_end(ibv_pd *pd)
{
	std::shared_ptr<Domain> domain;
	if (!Inside::now)
		ours([&](Adapter &adapter) { return bool(domain = adapter.find(pd)); });
	return domain;
}

} // namespace
} // namespace vext::preload

using namespace vext;
using namespace vext::preload;

ibv_mr *ibv_reg_mr(ibv_pd *pd, void *addr, size_t length, int access)
{
	return reg(pd, addr, length, reinterpret_cast<uintptr_t>(addr),
		   static_cast<unsigned>(access), nullptr);
}

ibv_mr *ibv_reg_mr_iova(ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
	return reg(pd, addr, length, iova, static_cast<unsigned>(access), nullptr);
}

ibv_mr *ibv_reg_mr_iova2(ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
	return reg(pd, addr, length, iova, access, __builtin_return_address(0));
}

// These have no default version. A program that was linked to them reaches us, but one that asks
// dlsym whether libibverbs has them gets the truth.
extern "C" {

__asm__(".symver vext_reg_dmabuf_mr, ibv_reg_dmabuf_mr@IBVERBS_1.12");
ibv_mr *vext_reg_dmabuf_mr(ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd,
			   int access)
{
	return reg_if_present(next().reg_dmabuf_mr, pd, offset, length, iova, fd, access);
}

__asm__(".symver vext_reg_mr_ex, ibv_reg_mr_ex@IBVERBS_1.15");
ibv_mr *vext_reg_mr_ex(ibv_pd *pd, void *attr)
{
	return reg_if_present(next().reg_mr_ex, pd, attr);
}

__asm__(".symver vext_reg_buf_mr, ibv_reg_buf_mr@IBVERBS_1.17");
ibv_mr *vext_reg_buf_mr(ibv_pd *pd, void *buf, void *addr, size_t length, int access)
{
	return reg_if_present(next().reg_buf_mr, pd, buf, addr, length, access);
}
}

int ibv_dereg_mr(ibv_mr *mr)
{
	const bool nested = Inside::now;
	if (ours_quickly([&](Adapter &adapter) {
		    const auto domain = adapter.find(mr->pd);
		    return domain && domain->take_back(mr, nested);
	    }))
		return 0;
	const DeferSignals defer_signals;
	return deregister(mr);
}

int ibv_rereg_mr(ibv_mr *mr, int flags, ibv_pd *pd, void *addr, size_t length, int access)
{
	give_away(mr);
	Span span(mr);
	// A peer must not get more bytes than the program registered.
	if (span.is_wider_than_shown() && flags & IBV_REREG_MR_CHANGE_ACCESS &&
	    static_cast<unsigned>(access) & ~local_access &&
	    !(flags & IBV_REREG_MR_CHANGE_TRANSLATION)) {
		flags |= IBV_REREG_MR_CHANGE_TRANSLATION;
		addr = mr->addr;
		length = mr->length;
	}
	const int result = next().rereg_mr(mr, flags, pd, addr, length, access);
	if (!result && flags & IBV_REREG_MR_CHANGE_TRANSLATION)
		span.forget();
	return result;
}

void ibv_unimport_mr(ibv_mr *mr)
{
	give_away(mr);
	Span(mr).forget();
	next().unimport_mr(mr);
}

ibv_pd *ibv_alloc_pd(ibv_context *context)
{
	ibv_pd *pd = next().alloc_pd(context);
	if (pd && !Inside::now)
		ours([&](Adapter &adapter) {
			adapter.add(pd);
			return true;
		});
	return pd;
}

// Whether live MRs make it fail is for libibverbs to say: a provider may hold some of its own.
int ibv_dealloc_pd(ibv_pd *pd)
{
	const auto domain = domain_to_end(pd);
	int result = 0;
	const auto is_busy = [&] { return (result = next().dealloc_pd(pd)) == EBUSY; };
	if (domain)
		after_releasing([&](Adapter &) { return domain->dissolve(); }, is_busy);
	else if (is_busy() && !Inside::now)
		after_releasing([&](Adapter &adapter) { return adapter.dissolve_originals(*pd); },
				is_busy);
	if (!result && domain)
		ours([&](Adapter &adapter) {
			adapter.remove(pd, *domain);
			return true;
		});
	return result;
}

// The next two free what a deregistration under way still uses, and cannot fail in its place. So
// they give it time to end. From a signal handler that is ending the process they free nothing.

void ibv_unimport_pd(ibv_pd *pd)
{
	if (Inside::now)
		return;
	if (const auto domain = domain_to_end(pd)) {
		after_releasing([&](Adapter &) { return domain->dissolve(); }, [] { return true; });
		ours([&](Adapter &adapter) {
			adapter.remove(pd, *domain);
			return true;
		});
	}
	next().unimport_pd(pd);
}

int ibv_close_device(ibv_context *context)
{
	if (Inside::now)
		return 0;
	after_releasing([&](Adapter &adapter) { return adapter.dissolve_all(context); },
			[] { return true; });
	ours([&](Adapter &adapter) {
		adapter.remove_all(context);
		return true;
	});
	return next().close_device(context);
}

ibv_cq *ibv_create_cq(ibv_context *context, int size, void *cq_context, ibv_comp_channel *channel,
		      int vector)
{
	return create_queue(
		[&] { return next().create_cq(context, size, cq_context, channel, vector); });
}

int ibv_resize_cq(ibv_cq *cq, int size)
{
	int result = 0;
	with_room([&] { return (result = next().resize_cq(cq, size)) == ENOMEM; });
	return result;
}

ibv_qp *ibv_create_qp(ibv_pd *pd, ibv_qp_init_attr *attr)
{
	return create_queue([&] { return next().create_qp(pd, attr); });
}

ibv_srq *ibv_create_srq(ibv_pd *pd, ibv_srq_init_attr *attr)
{
	return create_queue([&] { return next().create_srq(pd, attr); });
}
