// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The protection domains of one cache.
#pragma once

#include <boost/intrusive/list.hpp>

#include <infiniband/vext_mr_cache.h>

#include "util/kept_fd.hpp"
#include "util/slab.hpp"
#include "util/verbs.hpp"

namespace vext::cache {

struct Pd : boost::intrusive::list_base_hook<> {
	// on_device: whether its MRs are made on its device. If not, it need not be a real PD.
	Pd(ibv_pd *its_pd, bool on_device, uint32_t its_index)
		: pd(its_pd), device(on_device ? pd->context : nullptr),
		  device_file(device ? FileIdentity::of(device->cmd_fd) : std::nullopt),
		  index(its_index)
	{
	}

	// The largest MR that the device is known to make. It makes a system call.
	size_t max_mr_size() const
	{
		ibv_device_attr attr{};
		if (!device || !device->device || verbs().query_device(device, &attr) ||
		    !attr.max_mr_size)
			return SIZE_MAX;
		return static_cast<size_t>(std::min<uint64_t>(attr.max_mr_size, SIZE_MAX));
	}

	ibv_pd *const pd;
	ibv_context *const device;
	const std::optional<FileIdentity> device_file;
	const uint32_t index;

	size_t adds = 0; // guarded by the store's lock
};

// Guarded by the store's lock, but for first().
class Pds {
public:
	static constexpr uint32_t max_index = (1U << 30) - 1; // Handle has flags above it

	Pds(ibv_pd *pd, bool on_device) : on_device_(on_device), first_(pd, on_device, 0)
	{
		list_.push_back(first_);
	}

	const Pd &first() const { return first_; }
	size_t count() const { return list_.size(); }

	// The one with the lowest index from this on, or null.
	Pd *first_from(uint32_t index)
	{
		return find_if([&](const Pd &each) { return each.index >= index; });
	}

	Pd *find(uint32_t index)
	{
		return find_if([&](const Pd &each) { return each.index == index; });
	}

	// Throws std::bad_alloc.
	Result<Pd *> add(ibv_pd *pd)
	{
		Pd *found = find_if([&](const Pd &each) { return each.pd == pd; });
		if (!found) {
			if (count() == VEXT_MR_CACHE_MAX_PDS || last_index_ == max_index)
				return Error{ENOSPC};
			found = &places_.make(pd, on_device_, last_index_ + 1);
			last_index_++;
			list_.push_back(*found);
		}
		found->adds++;
		return found;
	}

	// From now on nobody finds it. Destroy it once its registrations have been released.
	void withdraw(Pd &pd) { list_.erase(list_.iterator_to(pd)); }
	void destroy(Pd &pd) { places_.destroy(pd); }

private:
	template <typename Wanted> Pd *find_if(Wanted &&wanted)
	{
		const auto found = std::find_if(list_.begin(), list_.end(), wanted);
		return found == list_.end() ? nullptr : &*found;
	}

	const bool on_device_;
	Pd first_;
	Arena<Pd> places_;
	boost::intrusive::list<Pd> list_; // by index
	uint32_t last_index_ = 0;
};

} // namespace vext::cache
