// Host memory of any kind, for a process that may read frame numbers. A pinned frame cannot be
// given to anything else, so while an address has the frame that was pinned, the MR is true.
#pragma once

#include <mutex>

#include "providers/mmu-notify/pagemap.hpp"
#include "source.hpp"

namespace vext::cache {

class PagemapSource final : public Source {
public:
	PagemapSource() : Source({}) {}

	Pinned watch_and_pin(Pinner &pinner) override;

private:
	// Null if the process may not have it.
	std::shared_ptr<mmu::Pagemap> open();

	std::mutex lock_;
	std::weak_ptr<mmu::Pagemap> pagemap_; // it is open only while there are watches
};

} // namespace vext::cache
