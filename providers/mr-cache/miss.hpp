// One get that registers. docs/internals/architecture.md has the way of a miss.
#pragma once

#include "parts.hpp"

namespace vext::cache {

// What a miss is to make.
struct Plan {
	Request request; // for a pool, of a whole piece
	Claim claim;
	bool serves_local = false; // see Handle
	bool evicts = true;	   // if the device is short of resources
};

struct Made {
	Handle *handle = nullptr; // held
	Refusal bypassed{};
	// Another thread has cached it meanwhile, and it must be validated like any hit.
	bool is_anothers = false;
};

// Called under no lock, with signals deferred. EINVAL if the request names no PD of the cache's.
// may_begin is called under the store's lock, and can call it off with an errno value.
Result<Made> miss(Parts &parts, const Plan &plan, const std::function<int()> &may_begin = {});

} // namespace vext::cache
