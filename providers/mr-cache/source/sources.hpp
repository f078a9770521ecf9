// The sources of one cache that claim memory by its address. This is the only list of them.
#pragma once

#include <array>
#include <mutex>

#include "device.hpp"
#include "host.hpp"
#include "pagemap.hpp"
#include "surroundings.hpp"

namespace vext::cache {

// Thread safe. Its lock is held for no callback.
class Sources {
public:
	explicit Sources(const Reports &reports) : surroundings_(reports), reported_(reports) {}

	// Once the reports are open. It adds those that VEXT_MR_CACHE_SOURCES names. 0, or an errno
	// value with a reason for ibv_ext_last_error().
	int open();

	bool reads_frames() const { return host_ != &reported_; }

	// Under no lock.
	Claim claim(Range range);
	// For a source that is not asked, as its memory is not found by address.
	Claim claim_of(Source &source, Range range) const
	{
		return {&source, range, {}, {}, version_};
	}
	bool has_had_devices() const { return version_; }
	// False if a source has come or gone since.
	bool stands(const Claim &claim) const { return claim.version == version_; }

	// 0 or an errno value.
	int add(const vext_mr_source *callbacks);

	// Takes out the source of that name, unless is_busy says so of it. It frees nothing.
	Result<std::shared_ptr<DeviceSource>>
	withdraw(std::string_view name, const std::function<bool(const Source &)> &is_busy);

private:
	Surroundings surroundings_;
	HostSource reported_;
	PagemapSource pagemap_;
	EitherSource reported_or_pagemap_{reported_, pagemap_};
	Source *host_ = &reported_;
	std::atomic<uint64_t> version_{0};
	std::mutex lock_; // comes after the store's
	std::array<std::shared_ptr<DeviceSource>, VEXT_MR_CACHE_MAX_SOURCES> devices_;
};

} // namespace vext::cache
