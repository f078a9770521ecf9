// Memory that the caller has promised not to change. It is not watched: a monitor also reports
// changes that leave the pages in place, and peers may have a pool's keys.
#pragma once

#include "source.hpp"

namespace vext::cache {

class PoolSource final : public Source {
public:
	// A pool may be of any memory, whose own source knows how to pin it.
	explicit PoolSource(Source &owner) : Source({KeySpace::pools, Account::none}), owner_(owner)
	{
	}

	Pinned pin(Pinner &pinner) override { return owner_.pin(pinner); }
	Pinned watch_and_pin(Pinner &pinner) override { return owner_.pin(pinner); }

private:
	Source &owner_;
};

} // namespace vext::cache
