// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The C face of vext-mr-cache: checks the arguments, and turns errors into errno.
#include <infiniband/verbs_ext_driver.h>

#include "failures.hpp"
#include "look_up.hpp"
#include "providers/mmu-notify/events.hpp"
#include "registry.hpp"
#include "util/per_process.hpp"
#include "validity.hpp"

namespace vext::cache {
namespace {

// Runs body on a cache that this process opened. An inherited one gives if_inherited.
template <typename Body>
int with_cache(const char *what, vext_mr_cache *opened, int if_inherited, Body &&body,
	       std::initializer_list<Cause> causes = {})
{
	if (!opened || !opened->is_ours)
		return noted(what, opened ? if_inherited : EINVAL);
	if (interrupted_a_lock())
		return noted(what, EDEADLK);
	const NoCancel no_cancel;
	const DeferSignals defer_signals;
	return noted(what, int_call([&] { return body(static_cast<Cache &>(*opened)); }), causes);
}

// The same for a call that returns a pointer or sets errno.
template <typename Body>
auto pointer_with_cache(const char *what, vext_mr_cache *opened, Body &&body,
			std::initializer_list<Cause> causes)
{
	std::invoke_result_t<Body, Cache &> result = nullptr;
	if (const int error = with_cache(
		    what, opened, ESTALE,
		    [&](Cache &cache) { return (result = body(cache)).error().code; }, causes))
		errno = error;
	return *result;
}

Result<Options> check_options(ibv_pd *pd, const vext_mr_cache_attr *theirs)
{
	auto attr = theirs ? copy_in(theirs) : vext_mr_cache_attr{};
	if (!attr)
		return explain(
			attr.error(),
			"bad size of struct vext_mr_cache_attr; set its size field to its sizeof");
	if (attr->flags &
	    ~unsigned{VEXT_MR_CACHE_ORDERED_UNMAPS | VEXT_MR_CACHE_FLUSH_ON_FORK |
		      VEXT_MR_CACHE_ON_DEVICE | VEXT_MR_CACHE_KEEP_KEYS | VEXT_MR_CACHE_UNTRACKED})
		return explain({EINVAL}, "unknown flag in struct vext_mr_cache_attr");
	if (attr->name && !*attr->name)
		return explain({EINVAL}, "the cache's name is empty");
	if (attr->name && strnlen(attr->name, VEXT_MR_CACHE_NAME_MAX) == VEXT_MR_CACHE_NAME_MAX)
		return explain({ENAMETOOLONG}, "bad name for a cache");

	auto registrar = attr->registrar ? copy_in(attr->registrar) : vext_mr_registrar{};
	if (!registrar)
		return explain(
			registrar.error(),
			"bad size of struct vext_mr_registrar; set its size field to its sizeof");
	if (attr->registrar && (!registrar->reg || !registrar->dereg))
		return explain({EINVAL}, "a registrar needs both reg and dereg");
	if (!attr->registrar && !pd)
		return explain({EINVAL}, "a cache needs a PD or a registrar");
	if (attr->flags & VEXT_MR_CACHE_ON_DEVICE && !pd)
		return explain({EINVAL}, "VEXT_MR_CACHE_ON_DEVICE needs a PD");
	return Options{pd, *attr, *registrar};
}

void before_fork()
{
	const NoCancel no_cancel;
	const KeepErrno keep_errno;
	const DeferSignals defer_signals;
	if (Registry *registry = PerProcess<Registry>::peek(); registry && !interrupted_a_lock())
		registry->before_fork();
}

// At the first open and not sooner: handlers run in reverse, and ours should run before those with
// which the program locks its allocator. Two threads may both add it, which does no harm.
int hook_fork()
{
	static constinit std::atomic<bool> hooked{false};
	const int error = hooked ? 0 : pthread_atfork(before_fork, nullptr, nullptr);
	if (!error)
		hooked = true;
	return error;
}

vext_mr_cache *open(ibv_pd *pd, const vext_mr_cache_attr *attr)
{
	const NoCancel no_cancel;
	const DeferSignals defer_signals;
	return explained_call("cannot open a cache", [&]() -> Result<vext_mr_cache *> {
		if (interrupted_a_lock())
			return explain({EDEADLK}, "cannot open a cache");
		auto options = check_options(pd, attr);
		if (!options)
			return options.error();
		// Under no lock of ours, as it takes the dynamic linker's.
		if (options->on_device() && !verbs().reg_mr_iova2)
			return explain({EOPNOTSUPP}, "libibverbs is too old");
		if (const int error = hook_fork())
			return explain({error}, "cannot prepare for fork");
		return PerProcess<Registry>::get().open(*options);
	});
}

int close(vext_mr_cache *opened)
{
	// Any other error would say that the cache has gone.
	if (opened && opened->is_ours && interrupted_a_lock())
		return noted("cannot close the cache from this signal handler", EBUSY);
	return with_cache(
		"cannot close the cache cleanly", opened, 0,
		[](Cache &cache) { return PerProcess<Registry>::get().close(cache); },
		{{EBUSY, "cannot close the cache while handles are held, so put them first"}});
}

int revoke(vext_mr_cache *opened, const vext_mr *mr)
{
	return with_cache(
		"cannot end the keys at once", opened, ESTALE,
		[&](Cache &cache) { return cache.put(mr, true); },
		{{EINPROGRESS,
		  "others hold the handle too, so its keys end at the last of their puts"},
		 {EINVAL, "cannot end the keys of a handle that is not held"}});
}

bool is_current(vext_mr_cache *opened, const vext_mr *mr)
{
	if (!opened || !opened->is_ours)
		return false;
	auto &cache = static_cast<Cache &>(*opened);
	Probes probes(0);
	const auto *handle = reinterpret_cast<const Handle *>(mr);
	return cache.parts().store.has_cached(mr) &&
	       validate(cache.parts(), *handle, handle->peek_range(), 0, probes) ==
		       Validity::current;
}

int invalidate(vext_mr_cache *opened, void *addr, size_t length)
{
	return with_cache(
		"cannot invalidate", opened, ESTALE,
		[&](Cache &cache) {
			auto range = Range::checked(addr, length);
			return range ? cache.invalidate(*range) : range.error().code;
		},
		{{EINVAL, "cannot invalidate a range that is NULL, empty or wraps"},
		 {ETIMEDOUT,
		  "cannot invalidate just now, as the thread that deregisters is held up; try again outside the allocator"}});
}

int evict(vext_mr_cache *opened, void *addr, size_t length)
{
	return with_cache(
		"cannot evict", opened, ESTALE,
		[&](Cache &cache) {
			auto range = Range::checked(addr, length);
			return range ? cache.evict(*range) : range.error().code;
		},
		{{EINVAL, "cannot evict a range that is NULL, empty or wraps"},
		 {ETIMEDOUT,
		  "cannot evict just now, as the thread that deregisters is held up; try again outside the allocator"}});
}

int flush(vext_mr_cache *opened)
{
	return with_cache(
		"cannot flush, as an MR has failed to deregister, perhaps for a window that is bound to it",
		opened, ESTALE, [](Cache &cache) { return cache.flush(); },
		{{EINVAL, "cannot flush"}});
}

int query(vext_mr_cache *opened, vext_mr_cache_stats *stats, size_t size)
{
	return with_cache("cannot query the cache", opened, ESTALE, [&](Cache &cache) {
		if (!stats || !size)
			return EINVAL;
		if (const int error = check_tail(stats, size, sizeof(*stats)))
			return error;
		const vext_mr_cache_stats now = cache.query();
		std::memcpy(stats, &now, std::min(size, sizeof(now)));
		return 0;
	});
}

int add_pd(vext_mr_cache *opened, ibv_pd *pd, uint32_t *index)
{
	return with_cache(
		"cannot add the PD", opened, ESTALE,
		[&](Cache &cache) {
			auto added = pd && index ? cache.add_pd(pd) : Error{EINVAL};
			if (added)
				*index = *added;
			return added.error().code;
		},
		{{ENOSPC,
		  "cannot add the PD, as the cache has VEXT_MR_CACHE_MAX_PDS or the device no more MRs"},
		 {ENOMEM,
		  "cannot add the PD, as each PD pins the pools once more, and RLIMIT_MEMLOCK (ulimit -l) or the device has no room for that"}});
}

int remove_pd(vext_mr_cache *opened, uint32_t index)
{
	return with_cache(
		"cannot remove the PD cleanly", opened, 0,
		[&](Cache &cache) { return cache.remove_pd(index); },
		{{EBUSY, "cannot remove the PD while its handles are held, so put them first"},
		 {EINVAL,
		  "cannot remove the PD, as that index is not from add_pd or has been removed"}});
}

// The caller gets the pool's id for a pointer, so that a dead one cannot name a newer pool.
vext_mr_pool *add_pool(vext_mr_cache *opened, void *addr, size_t length, unsigned access,
		       unsigned flags)
{
	auto range = Range::checked(addr, length);
	int failure = 0; // of registering it
	const auto body = [&](Cache &cache) -> Result<vext_mr_pool *> {
		if (!range || flags || access & ~cacheable_access)
			return Error{EINVAL};
		auto id = cache.add_pool(*range, access);
		if ((failure = id.error().code))
			return id.error();
		return reinterpret_cast<vext_mr_pool *>(static_cast<uintptr_t>(*id));
	};
	vext_mr_pool *pool = pointer_with_cache(
		"cannot add the pool", opened, body,
		{{EINVAL,
		  "cannot add a pool that is NULL or empty, or has flags or rights that are never cached"},
		 {EEXIST, "cannot add a pool that overlaps another"}});
	if (failure && failure != EEXIST)
		explain_registration(
			"cannot add, for each PD, a pool", failure,
			{range->start, length, access, 0},
			static_cast<Cache &>(*opened).parts().registrar.pinned_bytes());
	return pool;
}

int remove_pool(vext_mr_cache *opened, vext_mr_pool *pool)
{
	return with_cache(
		"cannot remove the pool cleanly", opened, 0,
		[&](Cache &cache) { return cache.remove_pool(reinterpret_cast<uintptr_t>(pool)); },
		{{EBUSY, "cannot remove the pool while its handles are held, so put them first"},
		 {EINVAL, "cannot remove a pool that has been removed, or is another cache's"}});
}

int get_pieces(vext_mr_cache *opened, vext_mr_pool *pool, uint32_t pd, const vext_mr **mrs,
	       size_t *count)
{
	return with_cache(
		"cannot get the pool's pieces", opened, ESTALE,
		[&](Cache &cache) {
			if (!count || (*count && !mrs))
				return EINVAL;
			return cache.get_pieces(reinterpret_cast<uintptr_t>(pool), pd,
						{mrs, *count}, *count);
		},
		{{ERANGE,
		  "the pool has more pieces than there is room for, and count says how many"},
		 {EINVAL, "cannot get the pieces of an unknown pool or PD"}});
}

int add_source(vext_mr_cache *opened, const vext_mr_source *source)
{
	return with_cache(
		"cannot add the source", opened, ESTALE,
		[&](Cache &cache) { return cache.add_source(source); },
		{{EEXIST, "cannot add the source, as the cache has one of that name"},
		 {ENOSPC, "cannot add the source, as the cache has VEXT_MR_CACHE_MAX_SOURCES"},
		 {EINVAL, "cannot add a source without its size, a name and identify"}});
}

int remove_source(vext_mr_cache *opened, const char *name)
{
	return with_cache(
		"cannot remove the source cleanly", opened, 0,
		[&](Cache &cache) { return cache.remove_source(name); },
		{{EBUSY,
		  "cannot remove the source while handles of its memory are held, so put them first"},
		 {ENOENT, "cannot remove the source, as the cache has none of that name"}});
}

const vext_mr *get_dmabuf(vext_mr_cache *opened, uint32_t pd, int fd, uint64_t offset,
			  size_t length, uint64_t iova, unsigned access, unsigned flags)
{
	const auto body = [&](Cache &cache) -> Result<const vext_mr *> {
		// Unlike an address, an iova may be 0.
		const uint64_t top = -page_size();
		if (!length || iova > top || length > top - iova || length > UINT64_MAX - offset ||
		    flags & ~known_get_flags)
			return Error{EINVAL};
		return cache.get_dmabuf({static_cast<uintptr_t>(iova), length, access, flags, pd},
					{fd, offset});
	};
	return pointer_with_cache(
		"cannot get a registration of the dma-buf", opened, body,
		{{EOPNOTSUPP,
		  "cannot get a registration of the dma-buf, as the device, libibverbs or the registrar takes none"},
		 {ENOENT, "a get that only looks up has found nothing cached for the dma-buf"}});
}

const char *monitor_name(vext_monitor monitor)
{
	const vext_mmu_notify_ops *notify = mmu::find_ops();
	return notify ? notify->monitor_name(monitor) : nullptr;
}

constexpr vext_mr_cache_ops ops{
	.header = {sizeof(ops), 1},
	.open = open,
	.close = close,
	.get = get,
	.put = put,
	.revoke = revoke,
	.is_current = is_current,
	.invalidate = invalidate,
	.flush = flush,
	.query = query,
	.monitor_name = monitor_name,
	.bypass_name = bypass_name,
	.invalidation_name = invalidation_name,
	.is_registering = is_registering,
	.evict = evict,
	.add_pd = add_pd,
	.remove_pd = remove_pd,
	.get_many = get_many,
	.put_many = put_many,
	.add_pool = add_pool,
	.remove_pool = remove_pool,
	.add_source = add_source,
	.remove_source = remove_source,
	.get_dmabuf = get_dmabuf,
	.get_pieces = get_pieces,
};

constexpr ibv_ext_driver driver{
	.size = sizeof(driver),
	.name = VEXT_MR_CACHE_OPS,
	.context_ops = &ops.header,
	.device_ops = &ops.header,
};

} // namespace

IBV_EXT_DRIVER(driver)

} // namespace vext::cache
