// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Our cache in the matrix, and the control that shows that a cell can fail.
#pragma once

#include <infiniband/vext_mr_cache.h>

#include "cell.hpp"
#include "tools/vext/pins/pinner.hpp"

namespace matrix {

class OurCache final : public Subject {
public:
	// The cache registers with that pinner.
	OurCache(const vext_mr_cache_ops &ops, vext_mr_cache *cache, vext::Pinner &pinner)
		: ops_(ops), cache_(cache), pinner_(pinner)
	{
	}

	Use use(char *buffer, bool writable) override;
	bool invalidate(char *buffer) override;
	void end_cell() override;

private:
	vext_mr_cache_stats stats() const;

	const vext_mr_cache_ops &ops_;
	vext_mr_cache *const cache_;
	vext::Pinner &pinner_;
};

// Keeps a cell's first registration, and so goes stale wherever pages are replaced.
class NeverInvalidates final : public Subject {
public:
	explicit NeverInvalidates(vext::Pinner &pinner) : pinner_(pinner) {}
	NeverInvalidates(const NeverInvalidates &) = delete;
	~NeverInvalidates() override
	{
		if (mr_)
			pinner_.dereg(mr_);
	}

	Use use(char *buffer, bool writable) override;
	void end_cell() override;

private:
	vext::Pinner &pinner_;
	ibv_mr *mr_ = nullptr;
};

// Whether docs/guarantee.md says that the monitor misses this change, if it caches that kind.
bool is_stated_limit(vext_monitor monitor, const Change &change, const Kind &kind);

} // namespace matrix
