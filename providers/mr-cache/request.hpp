// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a get asks for, and which registrations may serve it.
#pragma once

#include <infiniband/vext_mr_cache.h>

#include "util/range.hpp"

namespace vext::cache {

constexpr uint32_t remote_rights = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
				   IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;
constexpr uint32_t cacheable_access =
	remote_rights | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING;
constexpr uint32_t known_get_flags = VEXT_MR_COVER | VEXT_MR_LOOKUP;

// The most that a request may be given: a local one may get a writable entry, and that is all.
constexpr uint32_t widest_access(uint32_t access)
{
	return access & remote_rights ? access : access | IBV_ACCESS_LOCAL_WRITE;
}

// Holds the caller's arguments unchecked: a bad range fits no entry.
struct Request {
	uintptr_t addr;
	size_t length;
	uint32_t access;
	uint32_t flags;

	// Whether the key must cover these bytes and no others.
	bool exact() const { return (access & remote_rights) && !(flags & VEXT_MR_COVER); }

	bool allows(uint32_t entry_access) const
	{
		const uint32_t widest = widest_access(access);
		return (entry_access | (widest ^ access)) == widest;
	}

	bool fits(const vext_mr &entry) const
	{
		const uintptr_t offset = addr - reinterpret_cast<uintptr_t>(entry.addr);
		if (exact())
			return offset == 0 && length == entry.length;
		return offset < entry.length && length - 1 < entry.length - offset;
	}

	Range range() const { return {addr, addr + length}; }

	// What a miss registers: all of the pages that it pins anyway, where that widens no right.
	Range to_register() const { return exact() ? range() : range().pages(); }
};

} // namespace vext::cache
