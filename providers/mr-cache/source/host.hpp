// Memory that the CPU's page tables describe, as far as vext-mmu-notify can watch it.
#pragma once

#include "reports.hpp"

namespace vext::cache {

// It is the watch of all its regions, so that a miss allocates nothing.
class HostSource final : public Source, Watch {
public:
	explicit HostSource(const Reports &reports)
		: Source({}), Watch(Check::nothing, false), reports_(reports)
	{
	}

	// Once the reports are open.
	void open()
	{
		if (reports_.channel()->flags & VEXT_MMU_CHANNEL_NEEDS_SETTLE)
			check = Check::probe;
	}

	Pinned watch_and_pin(Pinner &pinner) override;

private:
	void end(void *token) override
	{
		reports_.ops().unwatch(reports_.channel(), static_cast<vext_mmu_watch *>(token));
	}

	const Reports &reports_;
};

} // namespace vext::cache
