// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// UCX's registration cache on real pins, set up as its InfiniBand transport sets it up.
#pragma once

#include <atomic>
#include <climits>

extern "C" {
#include <ucm/api/ucm.h>
#include <ucp/api/ucp_version.h>
#include <ucs/memory/rcache.h>
}

#include "tests/support/cache.hpp"
#include "tests/support/harness.hpp"

namespace test {

class Rcache {
public:
	static constexpr int host_events = UCM_EVENT_VM_UNMAPPED | UCM_EVENT_MEM_TYPE_FREE;

	explicit Rcache(int events = host_events, const char *name = "test")
	{
		ops_.mem_reg = reg;
		ops_.mem_dereg = dereg;
		ops_.dump_region = [](void *, ucs_rcache_t *, ucs_rcache_region_t *, char *text,
				      size_t) { *text = 0; };
		ucs_rcache_params_t params{};
#if UCP_API_MINOR >= 18
		ops_.merge = [](void *self, ucs_rcache_t *, void *, ucs_rcache_region_t *) {
			static_cast<Rcache *>(self)->merges++;
		};
#elif !VEXT_UCX_TAKES_ALIGNMENT
		params.alignment = UCS_PGT_ADDR_ALIGN;
		params.max_alignment = page;
#endif
		params.region_struct_size = sizeof(Region);
		params.ucm_events = events;
		params.ucm_event_priority = 500;
		params.ops = &ops_;
		params.context = this;
		params.flags = UCS_RCACHE_FLAG_PURGE_ON_FORK;
		params.max_regions = ULONG_MAX;
		params.max_size = params.max_unreleased = SIZE_MAX;
		status = ucs_rcache_create(&params, name, nullptr, &cache);
	}
	Rcache(const Rcache &) = delete;
	~Rcache()
	{
		if (status == UCS_OK)
			ucs_rcache_destroy(cache);
	}

	// Null if the buffer cannot be registered.
	ucs_rcache_region_t *get(void *buffer, size_t length, bool writable = true,
				 void *arg = nullptr) const
	{
		const int protection = PROT_READ | (writable ? PROT_WRITE : 0);
		ucs_rcache_region_t *region = nullptr;
#if VEXT_UCX_TAKES_ALIGNMENT
		const auto result = ucs_rcache_get(cache, buffer, length, UCS_RCACHE_MIN_ALIGNMENT,
						   protection, arg, &region);
#else
		const auto result = ucs_rcache_get(cache, buffer, length, protection, arg, &region);
#endif
		return result == UCS_OK ? region : nullptr;
	}

	// Stamps the memory, and puts the region. False if a transfer through it moved old bytes.
	bool sends_new_stamp(ucs_rcache_region_t *region, void *buffer, size_t length) const
	{
		REQUIRE(region);
		stamp(buffer, length);
		const bool fresh =
			moves_current_bytes(*device, mr_of(region)->lkey, buffer, length);
		ucs_rcache_region_put(cache, region);
		return fresh;
	}

	bool fresh(void *buffer, size_t length) const
	{
		return sends_new_stamp(get(buffer, length), buffer, length);
	}
	bool fresh(const Buffer &buffer) const
	{
		return fresh(buffer.addr(), buffer.length());
	}

	const std::unique_ptr<Device> device = open_device();
	ucs_rcache_t *cache = nullptr;
	ucs_status_t status;
	std::atomic<uint64_t> registrations{0}, merges{0};
	// Set these before any other thread runs. The first may change what is pinned.
	std::function<void(char *&addr)> before_pin;
	std::function<void()> after_pin, after_unpin;

private:
	struct Region {
		ucs_rcache_region_t base;
		ibv_mr *mr;
	};

	static ibv_mr *&mr_of(ucs_rcache_region_t *region)
	{
		return reinterpret_cast<Region *>(region)->mr;
	}

	static ucs_status_t reg(void *context, ucs_rcache_t *, void *, ucs_rcache_region_t *region,
				uint16_t)
	{
		auto &self = *static_cast<Rcache *>(context);
		auto *addr = reinterpret_cast<char *>(region->super.start);
		self.registrations++;
		if (self.before_pin)
			self.before_pin(addr);
		mr_of(region) = self.device->reg(addr, region->super.end - region->super.start,
						 region->prot & PROT_WRITE ? local : 0);
		if (self.after_pin)
			self.after_pin();
		return mr_of(region) ? UCS_OK : UCS_ERR_IO_ERROR;
	}

	static void dereg(void *context, ucs_rcache_t *, ucs_rcache_region_t *region)
	{
		auto &self = *static_cast<Rcache *>(context);
		REQUIRE(self.device->dereg(mr_of(region)) == 0);
		if (self.after_unpin)
			self.after_unpin();
	}

	ucs_rcache_ops_t ops_{};
};

} // namespace test
