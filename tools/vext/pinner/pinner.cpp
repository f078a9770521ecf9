// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "pinner.hpp"

#include "tools/vext/pins/test_memory.hpp"
#include "util/mapping.hpp"

namespace vext::tool {

void try_pinner(Pinner &pinner)
{
	auto page = Mapping::create(page_size());
	if (!page)
		throw PinError("cannot map a page", page.error().code);
	void *addr = page->addr();
	stamp(addr, page_size());
	const auto dereg = [&](ibv_mr *mr) { pinner.dereg(mr); };
	const std::unique_ptr<ibv_mr, decltype(dereg)> mr(
		pinner.reg(addr, page_size(), IBV_ACCESS_LOCAL_WRITE), dereg);
	if (!mr)
		throw PinError("cannot pin a page", errno);
	if (pinner.read(*mr, addr) != *static_cast<uint64_t *>(addr))
		throw PinError("it moved the wrong bytes");
}

} // namespace vext::tool
