// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The C face of vext-mmu-notify: checks the arguments, and turns errors into errno.
#include <infiniband/verbs_ext_driver.h>

#include "channel.hpp"
#include "util/explain.hpp"
#include "util/thread.hpp"

namespace vext::mmu {
namespace {

// Runs body on a channel that this process made. An inherited one gives if_inherited.
template <typename Body>
int with_channel(const char *what, vext_mmu_channel *handle, int if_inherited, Body &&body)
{
	auto *channel = static_cast<Channel *>(handle);
	if (!channel || channel->inherited())
		return noted(what, channel ? if_inherited : EINVAL);
	if (interrupted_a_lock())
		return noted(what, EDEADLK);
	return noted(what, int_call([&] { return body(*channel); }));
}

// What the calls that start a watch have in common.
template <typename Body>
auto watching_call(vext_mmu_channel *handle, void *addr, size_t length, vext_mmu_refusal *refusal,
		   Body &&body)
{
	const NoCancel no_cancel;
	vext_mmu_refusal ignored{};
	vext_mmu_refusal &why = refusal ? *refusal : ignored;
	why = VEXT_MMU_REFUSED_NOTHING;
	auto *channel = static_cast<Channel *>(handle);
	auto *result = pointer_call([&]() -> decltype(body(*channel, Range(), why)) {
		auto range = Range::checked(addr, length);
		if (!channel || !range)
			return Error{EINVAL};
		if (channel->inherited())
			return Error{ESTALE};
		if (interrupted_a_lock())
			return Error{EDEADLK};
		return body(*channel, *range, why);
	});
	return noted(why ? refusal_sentence(why) : "cannot watch the memory", result);
}

vext_mmu_channel *create_channel(const vext_mmu_channel_attr *theirs)
{
	const NoCancel no_cancel;
	const DeferSignals defer_signals;
	return explained_call("cannot create a channel", [&]() -> Result<vext_mmu_channel *> {
		if (interrupted_a_lock())
			return explain({EDEADLK}, "cannot create a channel");
		auto attr = theirs ? copy_in(theirs) : vext_mmu_channel_attr{};
		if (!attr)
			return explain(
				attr.error(),
				"bad size of struct vext_mmu_channel_attr; set its size field to its sizeof");
		if (attr->flags & ~unsigned{VEXT_MMU_ORDERED_UNMAPS | VEXT_MMU_AVOID_NOISE |
					    VEXT_MMU_UNTRACKED_PINS})
			return explain({EINVAL}, "unknown flag in struct vext_mmu_channel_attr");
		auto channel = Channel::create(attr->flags);
		if (!channel)
			return channel.error();
		return channel->release();
	});
}

int destroy_channel(vext_mmu_channel *handle)
{
	const NoCancel no_cancel;
	const DeferSignals defer_signals;
	return with_channel("cannot destroy the channel, as it is NULL or has MRs from reg_mr",
			    handle, 0, [](Channel &channel) {
				    if (channel.has_registrations())
					    return EBUSY;
				    delete &channel;
				    return 0;
			    });
}

vext_mmu_watch *watch(vext_mmu_channel *handle, void *addr, size_t length, uint64_t cookie,
		      vext_mmu_refusal *refusal)
{
	return watching_call(handle, addr, length, refusal,
			     [&](Channel &channel, Range range, vext_mmu_refusal &why) {
				     return channel.watch(range, cookie, nullptr, nullptr, why);
			     });
}

int unwatch(vext_mmu_channel *handle, vext_mmu_watch *which)
{
	return with_channel("cannot end the watch", handle, 0, [&](Channel &channel) {
		return which ? channel.unwatch(which) : EINVAL;
	});
}

int seal(vext_mmu_channel *handle, vext_mmu_watch *which)
{
	return with_channel("cannot seal the watch", handle, ESTALE,
			    [&](Channel &channel) { return which ? channel.seal(which) : EINVAL; });
}

vext_mmu_watch *watch_pinned(vext_mmu_channel *handle, void *addr, size_t length, uint64_t cookie,
			     const vext_mmu_pinner *theirs, void **pin, vext_mmu_refusal *refusal)
{
	const auto body = [&](Channel &channel, Range range,
			      vext_mmu_refusal &why) -> Result<Watch *> {
		if (!theirs || !pin)
			return Error{EINVAL};
		auto pinner = copy_in(theirs);
		if (!pinner)
			return pinner.error();
		if (!pinner->pin || !pinner->unpin)
			return Error{EINVAL};
		return channel.watch(range, cookie, &*pinner, pin, why);
	};
	return watching_call(handle, addr, length, refusal, body);
}

ibv_mr *reg_mr(vext_mmu_channel *handle, ibv_pd *pd, void *addr, size_t length, unsigned access,
	       uint64_t cookie, vext_mmu_refusal *refusal)
{
	const DeferSignals defer_signals;
	const auto body = [&](Channel &channel, Range range,
			      vext_mmu_refusal &why) -> Result<ibv_mr *> {
		if (!pd)
			return Error{EINVAL};
		return channel.reg_mr(pd, range, access, cookie, why);
	};
	return watching_call(handle, addr, length, refusal, body);
}

int dereg_mr(vext_mmu_channel *handle, ibv_mr *mr)
{
	const NoCancel no_cancel;
	const DeferSignals defer_signals;
	return with_channel("cannot deregister the MR", handle, 0,
			    [&](Channel &channel) { return channel.dereg_mr(mr); });
}

int read_events(vext_mmu_channel *handle, vext_mmu_event *events, size_t event_size, size_t *count,
		uint64_t *generation)
{
	return with_channel("cannot read events", handle, ESTALE, [&](Channel &channel) {
		if (!events || !count || !*count || event_size < sizeof(*events))
			return EINVAL;
		if (event_size > max_struct_size)
			return E2BIG;
		*count = channel.read_events(reinterpret_cast<std::byte *>(events), event_size,
					     *count, generation);
		return 0;
	});
}

int check(vext_mmu_channel *handle)
{
	return with_channel("the channel is not known to be quiet", handle, ESTALE,
			    [](Channel &channel) { return channel.check(); });
}

// These two are on the hit path. Each ends in a tail call, as every return after a system call is
// mispredicted.
int settle_within(vext_mmu_channel *handle, uint64_t nanoseconds)
{
	auto *channel = static_cast<Channel *>(handle);
	if (!channel || channel->inherited())
		return noted("cannot settle the channel", channel ? ESTALE : EINVAL);
	return channel->settle(nanoseconds);
}

int confirm(vext_mmu_channel *handle, const void *addr, size_t length, uint64_t nanoseconds,
	    iovec *more)
{
	auto *channel = static_cast<Channel *>(handle);
	const Range bytes = Range::of(addr, length);
	if (!channel || bytes.empty() || channel->inherited())
		return noted("cannot confirm the memory",
			     channel && !bytes.empty() ? ESTALE : EINVAL);
	return channel->confirm(bytes, nanoseconds, more);
}

int find_mapping(vext_mmu_channel *handle, const void *addr, iovec *mapping, bool *had_discard)
{
	const NoCancel no_cancel;
	return with_channel("cannot find the mapping", handle, ESTALE, [&](Channel &channel) {
		if (!mapping || !had_discard)
			return EINVAL;
		*had_discard = false;
		auto found = channel.find_mapping(reinterpret_cast<uintptr_t>(addr), *had_discard);
		*mapping = {found->addr(), found->length()};
		return found.error().code;
	});
}

int settle(vext_mmu_channel *handle)
{
	return settle_within(handle, Monitor::patiently);
}

int probe_monitor(vext_monitor kind)
{
	const NoCancel no_cancel;
	const DeferSignals defer_signals;
	const MonitorType *type = find_monitor_type(kind);
	if (!type)
		return explain({EINVAL}, "unknown monitor").code;
	const auto *name =
		explained_call("cannot start the monitor", [&]() -> Result<const char *> {
			const auto subscription = Subscription::to(*type);
			if (!subscription)
				return subscription.error();
			return type->name;
		});
	return name ? 0 : errno;
}

const char *monitor_name(vext_monitor kind)
{
	const MonitorType *type = find_monitor_type(kind);
	return type ? type->name : nullptr;
}

constexpr vext_mmu_notify_ops ops{
	.header = {sizeof(ops), 1},
	.create_channel = create_channel,
	.destroy_channel = destroy_channel,
	.watch = watch,
	.unwatch = unwatch,
	.watch_pinned = watch_pinned,
	.reg_mr = reg_mr,
	.dereg_mr = dereg_mr,
	.read_events = read_events,
	.check = check,
	.settle = settle,
	.probe_monitor = probe_monitor,
	.monitor_name = monitor_name,
	.refusal_name = refusal_name,
	.seal = seal,
	.settle_within = settle_within,
	.confirm = confirm,
	.find_mapping = find_mapping,
};

constexpr ibv_ext_driver driver{
	.size = sizeof(driver),
	.name = VEXT_MMU_NOTIFY_OPS,
	.context_ops = &ops.header,
	.device_ops = &ops.header,
};

} // namespace

IBV_EXT_DRIVER(driver)

} // namespace vext::mmu
