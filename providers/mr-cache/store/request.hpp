// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a get asks for, and which regions may serve it.
#pragma once

#include "region.hpp"

namespace vext::cache {

constexpr uint32_t remote_rights = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
				   IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;
constexpr uint32_t cacheable_access =
	remote_rights | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING;
constexpr uint32_t known_get_flags =
	VEXT_MR_COVER | VEXT_MR_LOOKUP | VEXT_MR_EXCLUSIVE | VEXT_MR_TIGHT;

// The most that a request may be given: a local one may get a writable MR, and that is all.
constexpr uint32_t widest_access(uint32_t access)
{
	return access & remote_rights ? access : access | IBV_ACCESS_LOCAL_WRITE;
}

// Holds the caller's arguments unchecked: a bad range fits no region.
struct Request {
	uintptr_t addr;
	size_t length;
	uint32_t access;
	uint32_t flags;
	uint32_t pd = 0;
	KeySpace space = KeySpace::addresses;
	bool ends_at_put = false; // it takes only a region that ends at its last put

	Range range() const { return {addr, addr + length}; }
	bool cacheable() const { return !(access & ~cacheable_access); }
	bool is_remote() const { return access & remote_rights; }
	bool exclusive() const { return flags & VEXT_MR_EXCLUSIVE; }

	// Whether the key must cover these bytes and no others.
	bool exact() const { return is_remote() && !(flags & VEXT_MR_COVER); }

	// Whether it takes an MR of more than its own pages, such as a pool's.
	bool may_be_wider() const
	{
		return space == KeySpace::addresses && cacheable() && !exact() &&
		       !(flags & (VEXT_MR_EXCLUSIVE | VEXT_MR_TIGHT));
	}

	Kind kind(bool widens) const { return {pd, access, space, ends_at_put, widens}; }

	// The same, to be looked up among the pools. Relaxed ordering is the pool's to choose.
	Request for_pool() const
	{
		const uint32_t rights = is_remote() ? access : access & IBV_ACCESS_LOCAL_WRITE;
		return {addr, length, rights, flags, pd, KeySpace::pools};
	}

	// Whether that handle serves it. See Handle for what a caller without a hold may see.
	[[gnu::always_inline]] bool accepts(const Handle &handle) const
	{
		const uint32_t wanted = Handle::tag_of(pd, space);
		const uint32_t tag = handle.peek_tag(), given = handle.peek_access();
		if (space != KeySpace::pools)
			return tag == wanted && allows(given) && fits(handle.peek_range());
		return (is_remote()
				? (tag & ~Handle::serves_local) == wanted && given == access
				: tag == (wanted | Handle::serves_local) && !(access & ~given)) &&
		       fits(handle.peek_range());
	}

	bool allows(uint32_t given) const
	{
		const uint32_t optional =
			flags & VEXT_MR_TIGHT ? 0 : widest_access(access) ^ access;
		return (given | optional) == (access | optional);
	}

	bool fits(Range given) const
	{
		if (exact())
			return addr == given.start && length == given.length();
		return addr >= given.start && addr < given.end && length - 1 < given.end - addr;
	}
};

} // namespace vext::cache
