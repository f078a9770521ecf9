// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "exported.hpp"

namespace vext::cache {

// Each export of one allocation may be the same open file.
Result<std::unique_ptr<Exported>> Exported::make(const DeviceSource &source, Range range) noexcept
{
	auto made = source.export_dmabuf(range);
	if (!made)
		return made.error();
	auto fd = KeptFd::from(made->fd, false);
	if (!fd)
		return Error{EOPNOTSUPP};
	std::unique_ptr<Exported> exported(
		new (std::nothrow) Exported(std::move(*fd), made->offset - range.start));
	if (!exported)
		return Error{ENOMEM};
	return exported;
}

bool Exported::may_keep()
{
	rlimit limit{};
	getrlimit(RLIMIT_NOFILE, &limit);
	return count_ <= limit.rlim_cur / 8;
}

} // namespace vext::cache
