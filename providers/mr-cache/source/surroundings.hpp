// What lies around a request for the host's memory. Each answer may be out of date at once, and so
// decides only what is worth trying.
#pragma once

#include "reports.hpp"

namespace vext::cache {

// Its calls are made under no lock.
class Surroundings {
public:
	explicit Surroundings(const Reports &reports) : reports_(reports) {}

	// Empty unless one mapping holds all of the pages.
	Range mapping_of(Range pages) const;

	// How far a registration of these pages may go on, up to the limit, at no cost in memory.
	// That is through resident pages that are the process's alone, in a mapping that has had no
	// discard, as an allocator may be purging it.
	uintptr_t reach(Range pages, uintptr_t limit) const;

	// Whether pinning the wider range would bring in no page but the request's own.
	static bool are_resident(Range wider, Range own);

private:
	Range mapping_at(uintptr_t address, bool &had_discard) const;

	const Reports &reports_;
};

} // namespace vext::cache
