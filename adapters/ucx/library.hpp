// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A copy of libucs in this process: the functions that its callers would have reached without us.
#pragma once

#include <atomic>
#include <string>

#include "abi.hpp"
#include "adapters/common/ucx_versions.hpp"
#include "util/range.hpp"

namespace vext::ucx {

// Never freed, and it keeps its libucs loaded. A process usually has one, but Python packages bring
// copies of their own under other names.
class Library {
public:
	// The one that the code at this address uses. It aborts if there is none, as the dynamic
	// linker would have.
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

	// Null, with the reason, unless it is a version that we have verified.
	const adapter::UcxVersion *version(const void *caller, std::string &why_not) const;

	// Makes every cache of this copy drop what it has of the range, as its own hooks do. It may
	// be called with a cache's lock held.
	void invalidate(Range range) const { vm_munmap(range.addr(), range.length()); }

	// Whether the early layout's record of GPU allocations has this range.
	bool knows_as_gpu_memory(Range range) const;

	Create *create = nullptr;
	Destroy *destroy = nullptr;
	Get *get = nullptr;
	Put *put = nullptr;
	Lookup *lookup = nullptr;
	void (*vm_munmap)(void *addr, size_t length) = nullptr;
	Status (*set_handler)(int events, int priority, EventHandler *handler, void *arg) = nullptr;
	void (*unset_handler)(int events, EventHandler *handler, void *arg) = nullptr;

private:
	static inline std::atomic<const Library *> newest_{nullptr};

	const char *path_ = nullptr;
	void *const *memtype_cache_ = nullptr;
	Status (*memtype_lookup_)(const void *addr, size_t length, void *info) = nullptr;
	const Library *older_ = nullptr;
};

} // namespace vext::ucx
