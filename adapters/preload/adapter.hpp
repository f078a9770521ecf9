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
	// Dissolves the PD's domain and forgets it, unless another has taken its place.
	void remove(ibv_pd *pd, Domain &domain);
	void remove_all(ibv_context *context);
	// Dissolves the domains that an imported PD may stand for. False if there are none.
	bool dissolve_originals(const ibv_pd &imported);

	// Null if the request has to go to libibverbs. caller is null if it is known to be linked.
	ibv_mr *lend(ibv_pd *pd, void *addr, size_t length, unsigned access, const void *caller);
	// Deregisters what is idle. False if no cache could be asked.
	bool make_room();

	Report &report() { return shared_.report; }
	WideMrs &wide() { return shared_.wide; }

private:
	// Calls visit for each domain, with no lock held. It must work without memory.
	template <typename Visit> void visit_each(Visit &&visit);

	Shared shared_;
	Callers callers_;
	std::shared_mutex lock_;
	std::map<ibv_pd *, std::shared_ptr<Domain>> domains_;
};

} // namespace vext::preload
