// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A copy of libucs in this process: the functions that its callers would have reached without us.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "abi.hpp"
#include "adapters/common/ucx_versions.hpp"
#include "util/range.hpp"

namespace vext::ucx {

// What the code at this address would have reached without us. It aborts if there is nothing, as
// the dynamic linker would have.
void *real_function(const char *name, const void *caller);

// Never freed, and it keeps its libucs loaded. A process usually has one, but Python packages bring
// copies of their own under other names.
class Library {
public:
	// The one that the code at this address uses.
	static const Library &find(const void *caller);

	// The same, quickly while only one is known. Another has been found by the time that it has
	// a cache.
	static const Library &of(const void *caller)
	{
		// Pairs with the release in find().
		const Library *newest = newest_.load(std::memory_order_acquire);
		return newest && !newest->older_ ? *newest : find(caller);
	}

	// For a page table, which is alike in every copy.
	static const Library &any(const void *caller)
	{
		const Library *newest = newest_.load(std::memory_order_acquire);
		return newest ? *newest : find(caller);
	}

	// Only libucp knows it. With may_load, one that lies beside libucs is loaded if need be.
	// Nothing if there is none.
	std::optional<adapter::UcxVersion> version(bool may_load) const;
	// Why its caches cannot be kept true, or nothing.
	std::string why_not(const std::optional<adapter::UcxVersion> &version) const;
	// Whether libucp is in the same object, where its calls may bypass us.
	bool holds_libucp() const;

	// Makes every cache of this copy drop what it has of the range, as its own hooks do. It may
	// be called with a cache's lock held.
	void invalidate(Range range) const { vm_munmap(range.addr(), range.length()); }

	// Whether UCX's record of GPU allocations has this range. Only before 1.16.
	bool knows_as_gpu_memory(Range range) const;

	Create *create = nullptr;
	Destroy *destroy = nullptr;
	Get *get = nullptr;
	Put *put = nullptr;
	Lookup *lookup = nullptr;
	void (*vm_munmap)(void *addr, size_t length) = nullptr;

private:
	static inline std::atomic<const Library *> newest_{nullptr};

	const char *path_ = nullptr;
	void *const *memtype_cache_ = nullptr;
	Status (*memtype_lookup_)(const void *addr, size_t length, void *info) = nullptr;
	const Library *older_ = nullptr;
};

} // namespace vext::ucx
