#include "device.hpp"

#include "exit.hpp"
#include "util/kept_fd.hpp"
#include "util/shortage.hpp"

namespace vext::cache {

using Extent = DeviceSource::Extent;

// A dma-buf of a range. One serves all PDs, as each takes room in the device's BAR.
class Export {
public:
	Export(KeptFd its_fd, Range its_range, uint64_t its_offset, std::vector<Extent> its_extents)
		: fd(std::move(its_fd)), range(its_range), offset(its_offset),
		  extents(std::move(its_extents))
	{
		count++;
	}
	~Export() { count--; }

	// We keep no more than an eighth of the descriptors that the process may have.
	static bool may_keep()
	{
		rlimit limit{};
		getrlimit(RLIMIT_NOFILE, &limit);
		return count <= limit.rlim_cur / 8;
	}

	const KeptFd fd;
	const Range range;
	const uint64_t offset;
	const std::vector<Extent> extents; // that were there
	static inline std::atomic<uint64_t> count{0};
};

namespace {

// In one region: 32 GiB of the smallest chunks that CUDA maps.
constexpr size_t max_extents = 16384;

struct DeviceWatch final : Watch {
	DeviceWatch(std::shared_ptr<DeviceSource> its_source, Range its_range)
		: Watch(Check::watch, true), source(std::move(its_source)), range(its_range)
	{
	}

	Validity confirm(Range bytes, uint32_t) override
	{
		const NoCancel no_cancel;
		const KeepErrno keep_errno;
		auto next = std::partition_point(
			extents.begin(), extents.end(),
			[&](const Extent &each) { return each.range.end <= bytes.start; });
		for (; next != extents.end() && next->range.start < bytes.end; ++next)
			if (auto now = source->identify(std::max(next->range.start, bytes.start));
			    !now || *now != *next)
				return Validity::changed;
		return Validity::current;
	}

	bool is_worth_keeping(bool) override { return confirm(range, 0) == Validity::current; }

	const std::shared_ptr<DeviceSource> source;
	const Range range;
	std::vector<Extent> extents;
};

} // namespace

Result<Extent> DeviceSource::identify(uintptr_t address) const
{
	vext_mr_extent extent{sizeof(extent), nullptr, 0, 0, 0};
	if (const int error =
		    callbacks_.identify(callbacks_.arg, reinterpret_cast<void *>(address), &extent))
		return Error{error == ENOENT ? ENOENT : EOPNOTSUPP};
	const Range range = Range::of(extent.addr, extent.length);
	if (address < range.start || address >= range.end)
		return Error{EOPNOTSUPP};
	return Extent{range, extent.id, (extent.flags & VEXT_MR_EXTENT_HOST) != 0};
}

// Allocations can be smaller than a page, so their bounds clip the pages that are registered.
std::optional<Claim> DeviceSource::claim(Range range)
{
	auto first = identify(range.start);
	const bool has_start = first.error().code != ENOENT;
	auto last = has_start && (!first || first->range.contains(range)) ? first
									  : identify(range.end - 1);
	// Beside the host's memory that it knows lies more that it does not.
	if ((first && first->on_host) || (last && last->on_host)) {
		if (first && last && *first == *last)
			return Claim{&on_host_, first->range, {}, shared_from_this()};
		return {};
	}
	// A framework carves its tensors from a few large allocations. But whole ones can fill a
	// small BAR.
	if (first && last)
		return Claim{this, {first->range.start, last->range.end},
			     {},   shared_from_this(),
			     0,	   !has_run_short_};
	if (has_start || last.error().code != ENOENT)
		return Claim{this, range, VEXT_MR_BYPASS_DEVICE_MEMORY, shared_from_this()};
	return {};
}

// ENOMEM if ending other exports may help.
Result<std::shared_ptr<const Export>> DeviceSource::export_range(const Pinner &pinner,
								 const std::vector<Extent> &extents)
{
	const Range range = pinner.range;
	Dmabuf made;
	// The callback may not know what to do with memory that is not its own.
	if (!callbacks_.export_dmabuf || !pinner.takes_dmabufs ||
	    (extents.empty() && identify(range.start).error().code == ENOENT))
		return Error{EOPNOTSUPP};
	if (const int error = callbacks_.export_dmabuf(callbacks_.arg, range.addr(), range.length(),
						       &made.fd, &made.offset))
		return Error{is_plain_shortage(error) || error == EMFILE || error == ENFILE
				     ? ENOMEM
				     : EOPNOTSUPP};
	// Each export of one allocation may be the same open file.
	auto fd = KeptFd::from(made.fd, false);
	if (!fd)
		return Error{EOPNOTSUPP};
	return {std::make_shared<const Export>(std::move(*fd), range, made.offset, extents)};
}

// By dma-buf where the callbacks and the device can, and otherwise by address.
Pinned DeviceSource::pin(Pinner &pinner, const std::vector<Extent> &extents)
{
	const auto &earlier = pinner.earlier;
	const bool reuses = earlier && earlier->range == pinner.range &&
			    earlier->extents == extents && earlier->fd.get() >= 0;
	auto exported = reuses ? earlier : export_range(pinner, extents);
	int error = exported.error().code;
	if (exported) {
		const Dmabuf place{(*exported)->fd.get(), (*exported)->offset};
		Pinned pinned = pinner.pin(&place);
		if (Export::may_keep())
			pinned.exported = std::move(*exported);
		if (pinned.mr || pinned.error == Pinner::no_room)
			return pinned;
		error = pinned.error;
		exported->reset();
	}
	auto made = pinner.pin(nullptr);
	// nvidia-peermem reports a full BAR as it does memory that is not its own. Without that
	// module every address fails so, and evicting would be in vain.
	const bool on_device = !extents.empty() && !extents.front().on_host;
	if (made && on_device)
		has_pinned_by_address_ = true;
	if (made.error().code == EFAULT && on_device && has_pinned_by_address_)
		error = ENOMEM;
	if (!made && is_plain_shortage(error))
		made = Error{error};
	if (on_device && is_plain_shortage(made.error().code))
		has_run_short_ = true;
	return made;
}

// Identify, pin, identify again. Ids are never reused, so an allocation that is there on both sides
// of the pin is the one that was pinned.
Pinned DeviceSource::watch_and_pin(Pinner &pinner)
{
	const Range range = pinner.range;
	auto watch = std::make_shared<DeviceWatch>(shared_from_this(), range);
	Exit &exit = PerProcess<Exit>::get();
	std::vector<Extent> &extents = watch->extents;
	for (uintptr_t next = range.start; next < range.end; next = extents.back().range.end) {
		auto extent = identify(next);
		// Allocations do not overlap, so each but the first starts where the last has
		// ended.
		if (!extent || (next != range.start && extent->range.start != next))
			return VEXT_MR_BYPASS_DEVICE_MEMORY;
		if (extents.size() == max_extents)
			return VEXT_MR_BYPASS_RESOURCES;
		extents.push_back(*extent);
	}
	Pinned pinned = pin(pinner, extents);
	if (!pinned.mr)
		return pinned;
	if (watch->confirm(range, 0) != Validity::current) {
		pinner.unpin(*pinned.mr);
		return VEXT_MR_BYPASS_UNSTABLE;
	}
	if (!used_.exchange(true))
		exit.add_handler();
	pinned.watch = std::move(watch);
	return pinned;
}

} // namespace vext::cache
