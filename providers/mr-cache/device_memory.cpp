// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A cache's sources of device memory, and its dma-bufs.
#include <string>

#include "cache.hpp"
#include "util/explain.hpp"
#include "util/text.hpp"

namespace vext::cache {

int Cache::add_source(const vext_mr_source *theirs)
{
	auto source = theirs ? copy_in(theirs) : Error{EINVAL};
	if (!source)
		return source.error().code;
	if (!source->name || !*source->name || !source->identify)
		return EINVAL;
	if (strnlen(source->name, VEXT_MR_SOURCE_NAME_MAX) == VEXT_MR_SOURCE_NAME_MAX)
		return ENAMETOOLONG;
	if (const int error = device_timer_.start())
		return error;
	auto guard = store_.lock();
	if (const int error = sources_.devices.add(*source))
		return error;
	// Its memory may have passed for the host's, and hits there would never ask it.
	reclaimer_.invalidate_host_memory(guard);
	return 0;
}

int Cache::add_sources_from_environment()
{
	constexpr const char *variable = "VEXT_MR_CACHE_SOURCES";
	const char *text = secure_getenv(variable);
	for (std::string_view rest = text ? text : ""; !rest.empty();) {
		const std::string name(trim(take_field(rest, ',')));
		if (name.empty())
			continue;
		const auto *ops = static_cast<const vext_mr_source_ops *>(
			ibv_get_ext_op(nullptr, name.c_str()));
		// NOLINTNEXTLINE(bugprone-sizeof-expression): the member is a pointer
		if (!ops || !IBV_EXT_HAS_OP(ops, source) || ops->magic != VEXT_MR_SOURCE_MAGIC) {
			ibv_ext_set_error("%s names \"%s\": %s", variable, name.c_str(),
					  ops ? "that extension is not a source"
					      : ibv_ext_last_error());
			return EINVAL;
		}
		if (const int error = add_source(ops->source); error && error != EEXIST)
			return explain({error},
				       "cannot add a source that VEXT_MR_CACHE_SOURCES names")
				.code;
	}
	return 0;
}

int Cache::remove_source(const char *name)
{
	if (!name)
		return EINVAL;
	auto guard = store_.lock();
	DeviceSource *source = sources_.devices.find(name);
	if (!source)
		return ENOENT;
	const Selection its{.source = source};
	if (store_.has_holders(its))
		return EBUSY;
	sources_.devices.withdraw(*source);
	const int error = reclaimer_.release_all(guard, its);
	guard.unlock();
	sources_.devices.finish_removing(*source);
	return never_busy(error);
}

Result<const vext_mr *> Cache::get_dmabuf(Request request, Dmabuf place)
{
	request.ends_at_put = ends_at_put(request);
	if (!registrar_.takes_dmabufs())
		return Error{EOPNOTSUPP};
	auto buffer = NamedBuffer::of(place, request.addr);
	if (!buffer)
		return buffer.error();
	const Refusal refusal =
		device_timer_.start() ? Refusal(VEXT_MR_BYPASS_RESOURCES) : Refusal();
	choose_shard();

	auto guard = store_.lock();
	const Pd *pd = pds_.find(request.pd);
	if (!pd)
		return Error{EINVAL};
	const auto recognises = [&](void *watch) {
		return DmabufSource::recognises(watch, *buffer);
	};
	if (const Handle *found =
		    store_.hold_dmabuf(buffer->inode, request, std::cref(recognises))) {
		statistics_.count_hit();
		return &found->mr;
	}
	if (request.flags & VEXT_MR_LOOKUP)
		return Error{ENOENT};
	Probes probes;
	return run(std::move(guard), {request, pd, Memory::dmabuf},
		   {.source = sources_.dmabufs, .buffer = &*buffer}, refusal, probes);
}

} // namespace vext::cache
