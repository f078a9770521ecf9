// The protection domains of one cache.
#pragma once

#include <map>

#include "store/region.hpp"
#include "util/file_identity.hpp"
#include "util/verbs.hpp"

namespace vext::cache {

// Nothing may be allocated or freed under the store's lock, so the maps that it guards take and
// give nodes.
template <typename Map> typename Map::node_type node_of(typename Map::mapped_type value)
{
	Map one{{{}, std::move(value)}};
	return one.extract(one.begin());
}

struct Pd {
	// on_device: whether its MRs are made on its device. If not, it need not be a real PD.
	Pd(ibv_pd *its_pd, bool on_device)
		: pd(its_pd), device(on_device ? pd->context : nullptr),
		  device_file(device ? FileIdentity::of(device->cmd_fd) : std::nullopt)
	{
		ibv_device_attr attr{};
		if (device && device->device && !verbs().query_device(device, &attr) &&
		    attr.max_mr_size)
			max_mr_size =
				static_cast<size_t>(std::min<uint64_t>(attr.max_mr_size, SIZE_MAX));
	}

	ibv_pd *pd;
	ibv_context *device;
	std::optional<FileIdentity> device_file;
	size_t max_mr_size = SIZE_MAX;
	size_t adds = 0; // guarded by the store's lock
};

// By index. Guarded by the store's lock.
using Pds = std::map<uint32_t, Pd>;

} // namespace vext::cache
