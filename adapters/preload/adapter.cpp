// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "adapter.hpp"

#include "settings.hpp"

namespace vext::preload {
namespace {

// Never MW_BIND: only the kernel knows whether a window makes ibv_dereg_mr fail.
bool may_keep(unsigned access)
{
	constexpr unsigned remote =
		IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
	return !(access & ~(local_access | (settings().cache_remote ? remote : 0)));
}

} // namespace

void Adapter::add(ibv_pd *pd)
{
	// The allocator may deregister, which takes the lock.
	decltype(domains_) fresh{{pd, std::make_shared<Domain>(shared_, pd)}};
	decltype(domains_)::node_type freed_after_unlock;
	const std::lock_guard guard(lock_);
	freed_after_unlock = domains_.extract(pd);
	domains_.merge(fresh);
}

std::shared_ptr<Domain> Adapter::find(ibv_pd *pd)
{
	const std::shared_lock guard(lock_);
	const auto found = domains_.find(pd);
	return found == domains_.end() ? nullptr : found->second;
}

void Adapter::remove(ibv_pd *pd, Domain &domain)
{
	domain.dissolve();
	decltype(domains_)::node_type freed_after_unlock;
	const std::lock_guard guard(lock_);
	if (const auto found = domains_.find(pd);
	    found != domains_.end() && found->second.get() == &domain)
		freed_after_unlock = domains_.extract(found);
}

template <typename Visit> void Adapter::visit_each(Visit &&visit)
{
	for (ibv_pd *last = nullptr;;) {
		std::shared_lock guard(lock_);
		const auto following = domains_.upper_bound(last);
		if (following == domains_.end())
			return;
		last = following->first;
		const auto domain = following->second;
		guard.unlock();
		visit(last, *domain);
	}
}

void Adapter::remove_all(ibv_context *context)
{
	visit_each([&](ibv_pd *pd, Domain &domain) {
		if (domain.context() == context)
			remove(pd, domain);
	});
}

bool Adapter::dissolve_originals(const ibv_pd &imported)
{
	bool any = false;
	visit_each([&](ibv_pd *, Domain &domain) {
		if (domain.resembles(imported)) {
			domain.dissolve();
			any = true;
		}
	});
	return any;
}

ibv_mr *Adapter::lend(ibv_pd *pd, void *addr, size_t length, unsigned access, const void *caller)
{
	auto range = Range::checked(addr, length);
	if (!range || !may_keep(access))
		return nullptr;
	const auto domain = find(pd);
	if (!domain || (caller && !callers_.is_linked(caller)))
		return nullptr;
	// A cache of the program's own must get real pins, or its invalidate, revoke and flush
	// would not do what they say.
	const vext_mr_cache_ops *ops = shared_.cache_ops();
	if (!ops || ops->is_registering())
		return nullptr;
	return domain->lend(*range, access);
}

bool Adapter::make_room()
{
	// A cache that is registering evicts from ours by itself.
	if (!shared_.caches || shared_.cache_ops()->is_registering())
		return false;
	bool any = false;
	visit_each([&](ibv_pd *, Domain &domain) { any |= domain.flush(); });
	return any;
}

} // namespace vext::preload
