// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The dma-buf that a source has made of a region. The region keeps it, so that one export serves
// all of its PDs: each takes room in the device's BAR.
#pragma once

#include "device.hpp"
#include "util/kept_fd.hpp"

namespace vext::cache {

class Exported {
public:
	// Under no lock.
	static Result<std::unique_ptr<Exported>> make(const DeviceSource &source,
						      Range range) noexcept;
	Exported(const Exported &) = delete;
	~Exported() { count_--; }

	// The descriptor is -1 if the program has closed it.
	Dmabuf at(uintptr_t address) const { return {fd_.get(), offset_of_null_ + address}; }

	// We keep no more than an eighth of the descriptors that the process may have.
	static bool may_keep();

private:
	Exported(KeptFd fd, uint64_t offset_of_null)
		: fd_(std::move(fd)), offset_of_null_(offset_of_null)
	{
		count_++;
	}

	static inline std::atomic<uint64_t> count_{0};
	KeptFd fd_;
	const uint64_t offset_of_null_; // it wraps
};

} // namespace vext::cache
