// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "adapter.hpp"

namespace vext::preload {
namespace {

// Never MW_BIND: only the kernel knows whether a window makes ibv_dereg_mr fail.
constexpr unsigned remote_access =
	IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

} // namespace

void Adapter::add(ibv_pd *pd)
{
	// Here and not at the first registration, which may come from inside an allocator.
	shared_.cache_ops();
	Domains fresh{{pd, std::make_shared<Domain>(shared_, pd)}};
	std::unique_lock guard(lock_);
	auto replaced = domains_.extract(pd);
	domains_.merge(fresh);
	guard.unlock();
	retire(std::move(replaced));
}

// Frees a domain, which may be empty, as soon as it can be dissolved. Earlier ones get another try.
void Adapter::retire(Domains::node_type domain)
{
	std::unique_lock guard(lock_);
	Domains all = std::exchange(lingering_, {});
	guard.unlock();
	all.insert(std::move(domain));
	std::erase_if(all, [](const auto &each) { return each.second->dissolve(); });
	guard.lock();
	lingering_.merge(all);
}

std::shared_ptr<Domain> Adapter::find(ibv_pd *pd)
{
	const std::shared_lock guard(lock_);
	const auto found = domains_.find(pd);
	return found == domains_.end() ? nullptr : found->second;
}

void Adapter::remove(ibv_pd *pd, const Domain &domain)
{
	std::unique_lock guard(lock_);
	const auto found = domains_.find(pd);
	if (found == domains_.end() || found->second.get() != &domain)
		return;
	auto removed = domains_.extract(found);
	guard.unlock();
	retire(std::move(removed));
}

template <typename Visit> bool Adapter::visit_each(Visit &&visit)
{
	bool all = true;
	for (ibv_pd *last = nullptr;;) {
		std::shared_lock guard(lock_);
		const auto following = domains_.upper_bound(last);
		if (following == domains_.end())
			return all;
		last = following->first;
		const auto domain = following->second;
		guard.unlock();
		all &= visit(last, *domain);
	}
}

void Adapter::remove_all(ibv_context *context)
{
	visit_each([&](ibv_pd *pd, Domain &domain) {
		if (domain.context() == context)
			remove(pd, domain);
		return true;
	});
}

bool Adapter::dissolve_all(ibv_context *context)
{
	return visit_each([&](ibv_pd *, Domain &domain) {
		return (context && domain.context() != context) || domain.dissolve();
	});
}

bool Adapter::dissolve_originals(const ibv_pd &imported)
{
	return visit_each([&](ibv_pd *, Domain &domain) {
		return !domain.resembles(imported) || domain.dissolve();
	});
}

bool Adapter::release_idle()
{
	return visit_each([&](ibv_pd *, Domain &domain) { return domain.release_idle(); });
}

void Adapter::evict(Range range)
{
	visit_each([&](ibv_pd *, Domain &domain) {
		domain.evict(range);
		return true;
	});
}

ibv_mr *Adapter::lend(ibv_pd *pd, void *addr, size_t length, unsigned access, const void *caller,
		      adapter::Pass &why_not)
{
	const auto pass = [&](adapter::Pass why) { return why_not = why, nullptr; };
	auto range = Range::checked(addr, length);
	if (access & ~(local_access | remote_access))
		return pass(adapter::Pass::other_rights);
	if (access & remote_access && !adapter::options().cache_remote)
		return pass(adapter::Pass::remote_rights);
	why_not = adapter::Pass::no_cache;
	const auto domain = range ? find(pd) : nullptr;
	if (!domain)
		return nullptr;
	// A cache of the program's own must get real pins, or its invalidate, revoke and flush
	// would not do what they say.
	const vext_mr_cache_ops *ops = shared_.cache_ops();
	if ((caller && !callers_.is_linked(caller)) || (ops && ops->is_registering()))
		return pass(adapter::Pass::own_cache);
	return ops ? domain->lend(*range, access) : nullptr;
}

bool Adapter::may_have_room()
{
	// A cache that is registering evicts from ours by itself.
	return shared_.caches && !shared_.cache_ops()->is_registering();
}

} // namespace vext::preload
