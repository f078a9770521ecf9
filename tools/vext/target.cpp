// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target.hpp"

#include "pins/io_uring_pinner.hpp"
#include "pins/loopback.hpp"
#include "pins/test_memory.hpp"
#include "util/mapping.hpp"

namespace vext::tool {

std::unique_ptr<Pinner> Target::open() const
{
	if (!device)
		return std::make_unique<IoUringPinner>();
	const Loopback::Options send_only{
		.remote_access = false,
		.ack_timeout = 17, // half a second
		.completion_timeout = std::chrono::seconds(10),
		.port = port,
	};
	return std::make_unique<Loopback>(device, send_only);
}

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

Cache open_cache(Pinner *pinner)
{
	const auto reg = [](void *arg, ibv_pd *, const vext_mr_request *request, void **) {
		return static_cast<Pinner *>(arg)->reg(request->addr, request->length,
						       request->access);
	};
	const auto dereg = [](void *arg, ibv_mr *mr, void *) {
		return static_cast<Pinner *>(arg)->dereg(mr);
	};
	const vext_mr_registrar registrar{sizeof(registrar), reg, dereg, pinner};
	ibv_pd *pd = pinner ? pinner->pd() : nullptr;
	vext_mr_cache_attr attr{sizeof(attr)};
	attr.registrar = pd ? nullptr : &registrar;
	return Cache(cache_ops().open(pd, &attr));
}

vext_mr_cache_stats stats_of(const Cache &cache)
{
	vext_mr_cache_stats stats{};
	cache_ops().query(cache.get(), &stats, sizeof(stats));
	return stats;
}

OpenTarget::OpenTarget(const Target &target)
	: pinner(target.open()), cache(open_cache(pinner.get()))
{
	// The library's own sentence may quote a variable or a path.
	if (!cache)
		throw PinError("cannot open a cache", errno);
}

} // namespace vext::tool
