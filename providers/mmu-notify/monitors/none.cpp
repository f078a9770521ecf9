// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The monitor of last resort: it vouches for nothing.
#include "pagemap.hpp"
#include "table.hpp"
#include "util/explain.hpp"

namespace vext::mmu {
namespace {

class NullMonitor final : public Monitor {
public:
	const uint64_t *generation() const override { return &generation_; }
	vext_mmu_refusal arm(Watch &) override { return VEXT_MMU_REFUSED_NO_MONITOR; }
	void disarm(Watch &) override {}
	uint64_t pull() override { return generation_; }

private:
	const uint64_t generation_ = 0;
};

} // namespace

Result<std::unique_ptr<Monitor>> start_null_monitor()
{
	return {std::make_unique<NullMonitor>()};
}

Result<std::unique_ptr<Monitor>> start_pagemap_monitor()
{
	if (const int error = Pagemap().open())
		return explain({error},
			       "cannot read frame numbers, which takes CAP_SYS_ADMIN and /proc");
	return start_null_monitor();
}

} // namespace vext::mmu
