// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The caches that are measured. Each has get, which gives something with a key, and put; each call
// is an indirect one into code that the compiler cannot see.
#pragma once

#include <atomic>
#include <vector>

extern "C" {
#include <ucs/memory/rcache.h>
}

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"

namespace bench {

// Address space with nothing behind it. The registrars that go with it pin nothing.
class Arena {
public:
	explicit Arena(size_t length);
	~Arena() { munmap(start, length_); }
	Arena(const Arena &) = delete;

	char *const start;

private:
	size_t length_;
};

struct Setup {
	char *base = nullptr; // for the floor: regions lie one to a slot from here
	unsigned slot_shift = 0;
	size_t slots = 0;
	uint64_t max_bytes = UINT64_MAX;
	uint64_t max_regions = UINT64_MAX;
	uint32_t flags = VEXT_MR_CACHE_ORDERED_UNMAPS;
	unsigned access = test::local;
	test::Pins *pins = nullptr; // null pins nothing, and turns admission off
};

class Ours {
public:
	explicit Ours(const Setup &setup);
	~Ours() { REQUIRE(ops_.close(cache_) == 0); }
	Ours(const Ours &) = delete;

	operator vext_mr_cache *() const { return cache_; }

	const vext_mr *get(void *addr, size_t length)
	{
		return ops_.get(cache_, addr, length, access_, 0);
	}
	void put(const vext_mr *mr) { ops_.put(cache_, mr); }
	void invalidate(void *addr, size_t length)
	{
		REQUIRE(!ops_.invalidate(cache_, addr, length));
	}
	void add_pool(void *addr, size_t length)
	{
		REQUIRE(ops_.add_pool(cache_, addr, length, test::remote_write, 0));
	}
	template <size_t count> void use_many(const std::array<vext_mr_slice, count> &slices)
	{
		std::array<const vext_mr *, count> mrs;
		REQUIRE(!ops_.get_many(cache_, slices.data(), count, 0, mrs.data()));
		ops_.put_many(cache_, mrs.data(), count);
	}
	vext_mr_cache_stats stats() const;

	// Gets that had to register.
	uint64_t misses() const { return stats().misses + stats().bypasses; }

private:
	const vext_mr_cache_ops &ops_ = test::cache_ops();
	vext_mr_cache *cache_;
	unsigned access_;
};

class Ucx {
public:
	struct Region {
		ucs_rcache_region_t base;
		uint32_t lkey;
		ibv_mr *mr;
	};

	explicit Ucx(const Setup &setup);
	~Ucx() { ucs_rcache_destroy(cache_); }
	Ucx(const Ucx &) = delete;

	Region *get(void *addr, size_t length)
	{
		ucs_rcache_region_t *region = nullptr;
#if VEXT_UCX_TAKES_ALIGNMENT
		ucs_rcache_get(cache_, addr, length, alignment_, PROT_READ | PROT_WRITE, nullptr,
			       &region);
#else
		ucs_rcache_get(cache_, addr, length, PROT_READ | PROT_WRITE, nullptr, &region);
#endif
		return reinterpret_cast<Region *>(region);
	}
	void put(Region *region)
	{
		ucs_rcache_region_put(cache_, &region->base);
	}
	uint64_t misses() const
	{
		return misses_;
	}

private:
	const size_t alignment_ = test::page;
	test::Pins *const pins_;
	ucs_rcache_t *cache_ = nullptr;
	std::atomic<uint64_t> misses_{0};
};

// A bare array behind the same two calls, with no counts and no checks.
class Floor {
public:
	struct alignas(64) Slot {
		uint32_t lkey;
	};

	explicit Floor(const Setup &setup);

	const Slot *get(void *addr, size_t length) { return get_(this, addr, length); }
	void put(const Slot *slot) { put_(this, slot); }
	uint64_t misses() const { return 0; }

private:
	char *base_;
	unsigned slot_shift_;
	std::vector<Slot> slots_;
	const Slot *(*get_)(Floor *, void *, size_t);
	void (*put_)(Floor *, const Slot *);
};

// What every benchmark times: a get, a look at its key, and a put.
template <typename Contender> uint32_t use(Contender &contender, void *addr, size_t length)
{
	auto *handle = contender.get(addr, length);
	const uint32_t key = handle->lkey;
	contender.put(handle);
	return key;
}

} // namespace bench
