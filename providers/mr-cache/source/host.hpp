// Memory that the CPU's page tables describe, as far as vext-mmu-notify can watch it.
#pragma once

#include "reports.hpp"

namespace vext::cache {

class HostSource final : public Source {
public:
	explicit HostSource(const Reports &reports) : Source({}), reports_(reports) {}

	Pinned watch_and_pin(Pinner &pinner) override;

private:
	const Reports &reports_;
};

} // namespace vext::cache
