// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The PDs of this process, and which registrations go to their caches.
#pragma once

#include <map>
#include <memory>

#include "callers.hpp"
#include "domain.hpp"

namespace vext::preload {

class Adapter {
public:
	// Only a PD that was allocated through us gets a cache, because only then will we see its
	// end. That leaves out parent domains, and PDs that were imported, inherited or allocated
	// through dlsym.
	void add(ibv_pd *pd);
	// Null if the PD is not one of those.
	std::shared_ptr<Domain> find(ibv_pd *pd);
	// Forgets the PD, unless another has taken its place. Its domain is dissolved, now or
	// later.
	void remove(ibv_pd *pd, const Domain &domain);
	void remove_all(ibv_context *context);

	// These give false if an idle MR is still being deregistered, as a domain's calls do.
	bool dissolve_all(ibv_context *context); // null: of every device
	// Those that an imported PD may stand for.
	bool dissolve_originals(const ibv_pd &imported);
	bool release_idle();

	void evict(Range range);

	// Null if the request has to go to libibverbs. caller is null if it is known to be linked.
	ibv_mr *lend(ibv_pd *pd, void *addr, size_t length, unsigned access, const void *caller,
		     adapter::Pass &why_not);
	// Whether releasing idle MRs could help a call that has failed.
	bool may_have_room();

	void count(adapter::Figure figure) const { shared_.count(figure); }
	void count(adapter::Pass why) const { shared_.report->count(why); }
	Protections &protections() { return shared_.protections; }
	bool has_caches() const { return shared_.caches; }
	// False in a child that shares our memory, as after vfork.
	bool is_callers() const { return getpid() == pid_; }

private:
	// Calls visit for each domain, with no lock held, and says whether all calls gave true.
	// It must work without memory.
	template <typename Visit> bool visit_each(Visit &&visit);

	using Domains = std::multimap<ibv_pd *, std::shared_ptr<Domain>>;
	void retire(Domains::node_type domain);

	const pid_t pid_ = getpid();
	Shared shared_;
	Callers callers_;
	std::shared_mutex
		lock_; // nothing is allocated or freed under it, as an allocator may call us
	Domains domains_;
	Domains lingering_; // of PDs that are gone, but whose caches could not be closed yet
};

} // namespace vext::preload
