#include "host.hpp"

#include <sys/syscall.h>
#include <sys/utsname.h>

#include <array>

#include "util/explain.hpp"

namespace vext::cache {
namespace {

bool linux_is_before(const char *version)
{
	utsname system{};
	uname(&system);
	return strverscmp(system.release, version) < 0;
}

// Whether any of the range, up to its first hole, is hugetlb memory. It asks for a page to be
// remapped to its own size, which changes nothing. Only hugetlb refuses that, at an address that
// does not start a huge page. An older kernel is asked to grow more than any mapping holds, and
// gives EINVAL only for hugetlb.
bool has_huge_pages(Range range)
{
	constexpr size_t usual_size = 2 << 20, too_much = SIZE_MAX / 4 * 3;
	static constinit std::atomic<int> is_old{-1};
	if (is_old < 0)
		is_old = linux_is_before("5.16");
	const size_t page = page_size();
	for (uintptr_t address = range.start; address < range.end;
	     address = (address & -usual_size) + usual_size) {
		const uintptr_t odd = (address & -page) | page;
		if (syscall(SYS_mremap, odd, page, page, 0L) == -1)
			return errno == EINVAL;
		if (is_old && syscall(SYS_mremap, odd, too_much, too_much + page, 0L) == -1 &&
		    errno != EFAULT)
			return errno == EINVAL;
	}
	return false;
}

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
	case VEXT_MMU_REFUSED_FORK_TRACKING:
		return VEXT_MR_BYPASS_FORK_TRACKING;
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
	// Huge pages come from a small pool. The program may want them again the moment that it has
	// unmapped or discarded them, and we could release them only afterwards.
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
