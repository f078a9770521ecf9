// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// UCX's registration cache in the matrix, set up as its InfiniBand transport sets it up.
#include <climits>

extern "C" {
#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>
}

#include "tests/matrix/cell.hpp"
#include "tests/matrix/machine.hpp"
#include "tests/support/cache.hpp"

namespace matrix {
namespace {

class Ucx final : public Subject {
public:
	Ucx()
	{
		static const ucs_rcache_ops_t ops{reg, dereg, describe};
		ucs_rcache_params_t params{};
		params.region_struct_size = sizeof(Region);
		params.alignment = UCS_RCACHE_MIN_ALIGNMENT;
		params.max_alignment = page;
		params.ucm_events = UCM_EVENT_VM_UNMAPPED | UCM_EVENT_MEM_TYPE_FREE;
		params.ucm_event_priority = 500;
		params.ops = &ops;
		params.context = this;
		params.flags = UCS_RCACHE_FLAG_PURGE_ON_FORK;
		params.max_regions = ULONG_MAX;
		params.max_size = params.max_unreleased = SIZE_MAX;
		REQUIRE(ucs_rcache_create(&params, "matrix", nullptr, &cache_) == UCS_OK);
	}
	Ucx(const Ucx &) = delete;
	~Ucx() override { ucs_rcache_destroy(cache_); }

	Use use(char *buffer, bool writable) override
	{
		const uint64_t before = registrations_;
		ucs_rcache_region_t *region = nullptr;
		if (ucs_rcache_get(cache_, buffer, buffer_length, writable ? read_write : PROT_READ,
				   nullptr, &region) != UCS_OK)
			return {};
		const bool fresh = sends_new_stamp(*device_, mr_of(region)->lkey, buffer);
		ucs_rcache_region_put(cache_, region);
		return {registrations_ == before ? Use::hit : Use::miss, fresh};
	}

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
		auto &self = *static_cast<Ucx *>(context);
		self.registrations_++;
		mr_of(region) = self.device_->reg(reinterpret_cast<void *>(region->super.start),
						  region->super.end - region->super.start,
						  region->prot & PROT_WRITE ? test::local : 0);
		return mr_of(region) ? UCS_OK : UCS_ERR_IO_ERROR;
	}

	static void dereg(void *context, ucs_rcache_t *, ucs_rcache_region_t *region)
	{
		REQUIRE(static_cast<Ucx *>(context)->device_->dereg(mr_of(region)) == 0);
	}

	static void describe(void *, ucs_rcache_t *, ucs_rcache_region_t *, char *text, size_t)
	{
		*text = '\0';
	}

	const std::unique_ptr<test::Device> device_ = test::open_device();
	ucs_rcache_t *cache_ = nullptr;
	uint64_t registrations_ = 0;
};

} // namespace

TEST(ucx)
{
	on_prepared_machine([] {
		Ucx cache;
		measure_all(cache);
		return true;
	});
}

} // namespace matrix
