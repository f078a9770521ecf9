// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The calls of vext-mr-cache.
#include "objects.hpp"

#include <new>

#include "callbacks.hpp"

namespace vext::python {
namespace {

using Ops = vext_mr_cache_ops;

const Ops &ops_of(const Core &core)
{
	return *static_cast<const Ops *>(core.ops);
}

const vext_mr *mr_of(const Hold &hold)
{
	return static_cast<const vext_mr *>(hold.pointer);
}

int put(Hold &hold)
{
	return hold.core->call(&Ops::put, mr_of(hold));
}

int remove_pool(Hold &hold)
{
	return hold.core->call(&Ops::remove_pool, static_cast<vext_mr_pool *>(hold.pointer));
}

int remove_pd(Hold &hold)
{
	return hold.core->call(&Ops::remove_pd, hold.request.pd);
}

bool is_busy(int error)
{
	return error == EBUSY;
}

constexpr Kind handle = {.release = put};
constexpr Kind pool = {.release = remove_pool, .survives = is_busy, .lasting = true};
constexpr Kind added_pd = {.release = remove_pd, .survives = is_busy, .lasting = true};

PyObject *open_cache(Core *core, ibv_pd *pd, const char *name, PyObject *adapter,
		     bool takes_dmabufs, bool ordered_unmaps, bool keep_keys, uint64_t max_bytes,
		     uint64_t max_regions, uint64_t max_idle_ms, uint64_t max_device_idle_bytes)
{
	const auto *ops = find_ops<Ops>(VEXT_MR_CACHE_OPS, pd ? pd->context : nullptr);
	if (!ops)
		return nullptr;
	core->has_registrar = adapter != Py_None;
	const vext_mr_registrar registrar = make_registrar(adapter, takes_dmabufs);
	const vext_mr_cache_attr attr = {
		.size = sizeof(attr),
		.flags = (ordered_unmaps ? unsigned{VEXT_MR_CACHE_ORDERED_UNMAPS} : 0) |
			 (keep_keys ? unsigned{VEXT_MR_CACHE_KEEP_KEYS} : 0),
		.name = name,
		.max_bytes = max_bytes,
		.max_regions = max_regions,
		.registrar = core->has_registrar ? &registrar : nullptr,
		.max_idle_ms = max_idle_ms,
		.max_device_idle_bytes = max_device_idle_bytes,
	};
	return finish(core->open<&Ops::close>(ops, [&] { return ops->open(pd, &attr); }));
}

unsigned get_flags(bool cover, bool lookup, bool exclusive)
{
	return (cover ? VEXT_MR_COVER : 0) | (lookup ? VEXT_MR_LOOKUP : 0) |
	       (exclusive ? VEXT_MR_EXCLUSIVE : 0);
}

int record_get(Hold &hold, const vext_mr *mr)
{
	if (mr)
		hold.registration = *mr;
	return hold.record(handle, mr);
}

PyObject *get(Hold *hold, bool cover, bool lookup, bool exclusive)
{
	const vext_mr_slice &request = hold->request;
	const vext_mr *mr = hold->core->call(&Ops::get, request.addr, request.length,
					     request.access, get_flags(cover, lookup, exclusive));
	return finish(record_get(*hold, mr));
}

PyObject *get_dmabuf(Hold *hold, int fd, uint64_t offset, uint64_t iova, size_t length,
		     unsigned access, uint32_t pd, bool cover, bool lookup, bool exclusive)
{
	hold->request = {.addr = reinterpret_cast<void *>(iova), .length = length};
	const vext_mr *mr = hold->core->call(&Ops::get_dmabuf, pd, fd, offset, length, iova, access,
					     get_flags(cover, lookup, exclusive));
	return finish(record_get(*hold, mr));
}

template <typename Item> std::unique_ptr<Item[]> try_allocate(size_t count)
{
	return std::unique_ptr<Item[]>(new (std::nothrow) Item[count]);
}

// A batch is a tuple of holds.
Hold &hold_at(PyObject *batch, size_t index)
{
	return *reinterpret_cast<Hold *>(PyTuple_GET_ITEM(batch, index));
}

PyObject *get_many(Core *core, PyObject *batch, bool cover, bool lookup, bool exclusive)
{
	const size_t count = PyTuple_GET_SIZE(batch);
	const auto slices = try_allocate<vext_mr_slice>(count);
	const auto mrs = try_allocate<const vext_mr *>(count);
	if (!slices || !mrs)
		return PyErr_NoMemory();
	for (size_t i = 0; i < count; i++)
		slices[i] = hold_at(batch, i).request;

	const int error = core->call(&Ops::get_many, slices.get(), count,
				     get_flags(cover, lookup, exclusive), mrs.get());
	for (size_t i = 0; !error && i < count; i++)
		record_get(hold_at(batch, i), mrs[i]);
	return finish(error);
}

PyObject *put_many(Core *core, PyObject *batch)
{
	const size_t count = PyTuple_GET_SIZE(batch);
	for (size_t i = 0; i < count; i++)
		if (hold_at(batch, i).kind && !core->may_release())
			return nullptr;

	auto taken = try_allocate<Taken>(count);
	const auto mrs = try_allocate<const vext_mr *>(count);
	if (!taken || !mrs)
		return PyErr_NoMemory();
	size_t held = 0;
	for (size_t i = 0; i < count; i++)
		if (taken[i].take(hold_at(batch, i)))
			mrs[held++] = mr_of(hold_at(batch, i));

	const int error = held ? core->call(&Ops::put_many, mrs.get(), held) : 0;
	taken.reset();
	return finish(error);
}

PyObject *revoke(Hold *hold)
{
	if (!hold->kind)
		return usage_error(
			EBADF, "The CachedMR has been released, so revoke it in place of the put");
	if (!hold->core->may_release())
		return nullptr;
	int error = 0;
	if (Taken taken; taken.take(*hold))
		error = hold->core->call(&Ops::revoke, mr_of(*hold));
	const Reference done(finish(error == EINPROGRESS ? 0 : error));
	return done ? PyBool_FromLong(!error) : nullptr;
}

PyObject *is_current(Hold *hold)
{
	if (!hold->kind)
		Py_RETURN_FALSE;
	if (!hold->core->may_call())
		return nullptr;
	// With the GIL, so that no other thread puts it meanwhile. This runs no registrar.
	auto *cache = static_cast<vext_mr_cache *>(hold->core->pointer);
	return PyBool_FromLong(ops_of(*hold->core).is_current(cache, mr_of(*hold)));
}

PyObject *add_pool(Hold *hold)
{
	const vext_mr_slice &request = hold->request;
	return finish(hold->record(pool, hold->core->call(&Ops::add_pool, request.addr,
							  request.length, request.access, 0U)));
}

// Returns how many pieces there are. If the batch has room for fewer, it holds none.
PyObject *get_pieces(Core *core, Hold *of_pool, uint32_t pd, PyObject *batch)
{
	if (of_pool->kind != &pool)
		return usage_error(EBADF, "The Pool is closed");
	if (of_pool->core->pointer != core->pointer)
		return usage_error(EINVAL, "The Pool is another cache's");
	size_t count = PyTuple_GET_SIZE(batch);
	const auto mrs = try_allocate<const vext_mr *>(count);
	if (!mrs)
		return PyErr_NoMemory();
	const int error =
		core->call(&Ops::get_pieces, static_cast<vext_mr_pool *>(of_pool->pointer), pd,
			   mrs.get(), &count);
	for (size_t i = 0; !error && i < count; i++) {
		hold_at(batch, i).request = {.addr = mrs[i]->addr, .length = mrs[i]->length};
		record_get(hold_at(batch, i), mrs[i]);
	}
	const Reference done(finish(error == ERANGE ? 0 : error));
	return done ? PyLong_FromSize_t(count) : nullptr;
}

PyObject *add_pd(Hold *hold, ibv_pd *pd)
{
	const int error = hold->core->call(&Ops::add_pd, pd, &hold->request.pd);
	return finish(error ? error : hold->record(added_pd, pd));
}

const vext_mr_source *find_source(const char *extension)
{
	const auto *ops = find_ops<vext_mr_source_ops>(extension);
	if (!ops)
		return nullptr;
	if (ops->header.size >= sizeof(*ops) && ops->magic == VEXT_MR_SOURCE_MAGIC && ops->source)
		return ops->source;
	usage_error(EINVAL, "The extension '%s' is not a source of device memory", extension);
	return nullptr;
}

// The look-up lets other threads run, so these two ask may_call after it.
PyObject *add_source(Core *core, const char *extension)
{
	const vext_mr_source *source = find_source(extension);
	if (!source || !core->may_call())
		return nullptr;
	const int error = core->call(&Ops::add_source, source);
	if (error || !PyErr_CheckSignals())
		return finish(error);
	// No hold stands for a source, so this is where an interrupt can undo it.
	if (!core->closing)
		core->call(&Ops::remove_source, source->name);
	return nullptr;
}

PyObject *remove_source(Core *core, const char *extension)
{
	const vext_mr_source *source = find_source(extension);
	return source && core->may_call() ? finish(core->call(&Ops::remove_source, source->name))
					  : nullptr;
}

PyObject *invalidate(Core *core, void *addr, size_t length)
{
	return finish(core->call(&Ops::invalidate, addr, length));
}

PyObject *evict(Core *core, void *addr, size_t length)
{
	return finish(core->call(&Ops::evict, addr, length));
}

PyObject *flush(Core *core)
{
	return finish(core->call(&Ops::flush));
}

template <typename Reason>
PyObject *by_reason(const char *(*name_of)(Reason), const uint64_t *counts)
{
	Reference dict(PyDict_New());
	for (int reason = 0; dict && reason < VEXT_MR_MAX_REASONS; reason++) {
		// Reasons count up from 0 with no gaps.
		const char *name = name_of(static_cast<Reason>(reason));
		if (!name)
			break;
		const Reference count(PyLong_FromUnsignedLongLong(counts[reason]));
		if (!count || PyDict_SetItemString(dict.get(), name, count.get()))
			return nullptr;
	}
	return dict.release();
}

// In the order of the members of CacheStats.
PyObject *query(Core *core)
{
	vext_mr_cache_stats stats{};
	if (const int error = core->call(&Ops::query, &stats, sizeof(stats)))
		return finish(error);
	const Ops &ops = ops_of(*core);
	return Py_BuildValue(
		"KKKKKKKKKKKK sNNN KKKKKK N KKK", stats.hits, stats.misses, stats.bypasses,
		stats.invalidations, stats.evictions, stats.regions, stats.pinned_bytes,
		stats.idle_bytes, stats.dead_bytes, stats.max_bytes, stats.max_regions,
		stats.dereg_failures, ops.monitor_name(static_cast<vext_monitor>(stats.monitor)),
		PyBool_FromLong(stats.flags & VEXT_MR_CACHE_ORDERED_UNMAPS),
		by_reason(ops.bypass_name, stats.bypasses_by_reason),
		by_reason(ops.invalidation_name, stats.invalidations_by_reason), stats.pds,
		stats.pools, stats.pool_bytes, stats.device_bytes, stats.device_idle_bytes,
		stats.max_device_idle_bytes, PyBool_FromLong(stats.flags & VEXT_MR_CACHE_KEEP_KEYS),
		stats.merges, stats.wasted_evictions, stats.memlock_limit);
}

PyObject *is_registering()
{
	const auto *ops = find_ops<Ops>(VEXT_MR_CACHE_OPS);
	return ops ? PyBool_FromLong(ops->is_registering()) : nullptr;
}

} // namespace

PyMethodDef cache_functions[] = {
	function<open_cache>("open_cache"),
	core_function<get>("get"),
	core_function<get_dmabuf>("get_dmabuf"),
	core_function<get_many>("get_many"),
	function<put_many>("put_many"),
	function<revoke>("revoke"),
	function<is_current>("is_current"),
	core_function<add_pool>("add_pool"),
	core_function<get_pieces>("get_pieces"),
	core_function<add_pd>("add_pd"),
	function<add_source>("add_source"),
	function<remove_source>("remove_source"),
	core_function<invalidate>("invalidate"),
	core_function<evict>("evict"),
	core_function<flush>("flush"),
	core_function<query>("query"),
	function<is_registering>("is_registering"),
	{},
};

} // namespace vext::python
