// Says why a call has failed, and what to do about it, for ibv_ext_last_error().
#pragma once

#include <initializer_list>

#include "store/request.hpp"
#include "util/explain.hpp"

namespace vext::cache {

// What to say for one errno value. The text is a literal, so noting it allocates nothing.
struct Cause {
	int error;
	const char *text;
};

// As vext::noted(), with a better text where there is one.
int noted(const char *what, int error, std::initializer_list<Cause> causes = {});

// For an error of registering these bytes. It looks at the memory and at the process's limits.
// pinned_bytes are those of the cache.
void explain_registration(const char *what, int error, const Request &request,
			  uint64_t pinned_bytes);

} // namespace vext::cache
