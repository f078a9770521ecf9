// Device memory, which a caller's callback describes: docs/gpu.md. A watch is the list of
// the allocations that a region touches, and a hit asks whether its own still have their ids.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "source.hpp"
#include "util/thread.hpp"

namespace vext::cache {

// Its callbacks may be called for as long as anyone has a shared_ptr to it.
class DeviceSource final : public Source, public std::enable_shared_from_this<DeviceSource> {
public:
	// One allocation.
	struct Extent {
		Range range;
		uint64_t id = 0;
		bool on_host = false;
		bool operator==(const Extent &) const = default;
	};

	// host is the source of the host's memory.
	DeviceSource(const vext_mr_source &callbacks, Source &host)
		: Source({KeySpace::addresses, Account::idle_bytes}), name(callbacks.name),
		  callbacks_(callbacks), on_host_(host, *this)
	{
	}

	~DeviceSource()
	{
		if (gone_)
			gone_->post();
	}

	// Lets go of it, and waits until everyone else has.
	static void wait_until_unused(std::shared_ptr<DeviceSource> source)
	{
		Event gone;
		source->gone_ = &gone;
		source.reset();
		gone.wait();
	}

	// Empty unless the range starts or ends in its memory.
	std::optional<Claim> claim(Range range);
	Pinned pin(Pinner &pinner) override { return pin(pinner, {}); }
	Pinned watch_and_pin(Pinner &pinner) override;

	// ENOENT only if the callback says so.
	Result<Extent> identify(uintptr_t address) const;

	const std::string name;

private:
	Pinned pin(Pinner &pinner, const std::vector<Extent> &extents);
	Result<std::shared_ptr<const Export>> export_range(const Pinner &pinner,
							   const std::vector<Extent> &extents);

	const vext_mr_source callbacks_;
	EitherSource on_host_;
	std::atomic<bool> used_{false}, has_pinned_by_address_{false}, has_run_short_{false};
	Event *gone_ = nullptr;
};

} // namespace vext::cache
