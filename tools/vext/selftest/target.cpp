// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target.hpp"

#include "tools/vext/tables.hpp"

namespace vext::tool {

std::unique_ptr<Pinner> Target::open() const
{
	return device ? open_verbs_pinner(device, port) : open_io_uring_pinner();
}

OpenTarget::OpenTarget(const Target &target)
	: pinner(target.open()), cache(cache_ops(), pinner.get())
{
	// The library's own sentence may quote a variable or a path.
	if (!cache)
		throw PinError("cannot open a cache", errno);
}

} // namespace vext::tool
