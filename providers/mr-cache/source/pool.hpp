// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Memory that the caller has promised not to change. It is not watched: a monitor also reports
// changes that leave the pages in place, and peers may have a pool's keys.
#pragma once

#include "source.hpp"

namespace vext::cache {

class PoolSource final : public Source {
public:
	// The promise stands for a watch.
	Watched watch(Range, void *, const vext_mmu_pinner &pinner) override
	{
		Watched watched{this};
		return pinner.pin(pinner.arg, &watched.pin) ? Watched() : watched;
	}

	void unwatch(void *) override {}
};

} // namespace vext::cache
