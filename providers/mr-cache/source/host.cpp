#include "host.hpp"

#include <array>

#include "huge_pages.hpp"
#include "util/explain.hpp"

namespace vext::cache {
namespace {

vext_mr_bypass_reason bypass_reason(vext_mmu_refusal refusal)
{
	switch (refusal) {
	case VEXT_MMU_REFUSED_NO_MONITOR:
		return VEXT_MR_BYPASS_NO_MONITOR;
	case VEXT_MMU_REFUSED_UNMAPPED:
		return VEXT_MR_BYPASS_UNMAPPED;
	case VEXT_MMU_REFUSED_MEMORY_KIND:
		return VEXT_MR_BYPASS_MEMORY_KIND;
	case VEXT_MMU_REFUSED_DEVICE_MEMORY:
		return VEXT_MR_BYPASS_DEVICE_MEMORY;
	case VEXT_MMU_REFUSED_FOREIGN:
		return VEXT_MR_BYPASS_FOREIGN;
	case VEXT_MMU_REFUSED_UNSTABLE:
		return VEXT_MR_BYPASS_UNSTABLE;
	case VEXT_MMU_REFUSED_GPU_HMM:
		return VEXT_MR_BYPASS_GPU_HMM;
	case VEXT_MMU_REFUSED_NOISY:
		return VEXT_MR_BYPASS_ADMISSION;
	default:
		return VEXT_MR_BYPASS_RESOURCES;
	}
}

// The monitor may hold one pin while it makes the next.
struct Pins {
	static int pin(void *self, void **made)
	{
		auto &pins = *static_cast<Pins *>(self);
		auto mr = pins.pinner.pin(nullptr);
		if (mr)
			*made = &(pins.mrs[pins.count++ % pins.mrs.size()] = *mr);
		return pins.error = mr.error().code;
	}
	static void unpin(void *self, void *made)
	{
		static_cast<Pins *>(self)->pinner.unpin(*static_cast<vext_mr *>(made));
	}

	Pinner &pinner;
	std::array<vext_mr, 2> mrs{};
	size_t count = 0;
	int error = 0; // of the last
};

} // namespace

Pinned HostSource::watch_and_pin(Pinner &pinner)
{
	const Range pages = pinner.range.pages();
	if (reports_.monitor() == VEXT_MONITOR_NONE)
		return VEXT_MR_BYPASS_NO_MONITOR;
	if (has_huge_pages(pages))
		return VEXT_MR_BYPASS_MEMORY_KIND;

	Pins pins{pinner};
	const vext_mmu_pinner calls{sizeof(calls), Pins::pin, Pins::unpin, &pins};
	const HoldError unseen;
	void *pin = nullptr;
	vext_mmu_refusal refusal{};
	vext_mmu_watch *watch = reports_.ops().watch_pinned(
		reports_.channel(), pages.addr(), pages.length(),
		reinterpret_cast<uintptr_t>(pinner.cookie), &calls, &pin, &refusal);
	if (!watch)
		return refusal || !pins.error ? Pinned(bypass_reason(refusal))
					      : Pinned(Error{pins.error});
	Pinned pinned(*static_cast<vext_mr *>(pin));
	pinned.watch = {std::shared_ptr<void>(), static_cast<Watch *>(this)}; // it owns nothing
	pinned.token = watch;
	return pinned;
}

} // namespace vext::cache
