#include "dmabuf.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

namespace vext::cache {
namespace {

struct DmabufWatch final : Watch {
	DmabufWatch(int fd, const FileIdentity &its_file, uint64_t iova)
		: Watch(Check::nothing, true), file(its_file), first_iova(iova), last_fd(fd)
	{
	}

	// Nothing tells when the program has let go of a buffer. We take it so if the descriptor
	// that last named it has been closed, and no other has been used for a whole round.
	bool is_worth_keeping(bool held) override
	{
		return held || FileIdentity::inode_of(last_fd) == file || rounds_unnamed++ == 0;
	}

	const FileIdentity file;
	const uint64_t first_iova;
	std::atomic<int> last_fd, rounds_unnamed{0};
};

} // namespace

Pinned DmabufSource::pin(Pinner &pinner)
{
	const Dmabuf place{fd_, pinner.range.start - first_iova_};
	return pinner.pin(&place);
}

Pinned DmabufSource::watch_and_pin(Pinner &pinner)
{
	struct statfs file_system {};
	if (fstatfs(fd_, &file_system) || file_system.f_type != DMA_BUF_MAGIC)
		return VEXT_MR_BYPASS_MEMORY_KIND;
	auto watch = std::make_shared<DmabufWatch>(fd_, file_, first_iova_);
	Pinned pinned = pin(pinner);
	if (pinned.mr && FileIdentity::inode_of(fd_) != file_) {
		pinner.unpin(*pinned.mr);
		return VEXT_MR_BYPASS_UNSTABLE;
	}
	pinned.watch = std::move(watch);
	return pinned;
}

// The offsets in the buffer, from a base that scatters the buffers. Two may still share keys.
Range DmabufSource::key_of(Range range) const
{
	constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
	const uint64_t base = (file_.inode * golden_ratio + first_iova_) * golden_ratio >> 2;
	const auto start =
		static_cast<uintptr_t>((base & -page_size()) + range.start - first_iova_) &
		UINTPTR_MAX / 2;
	return {start, start + std::min(range.length(), UINTPTR_MAX / 4)};
}

// It also notes the descriptor.
bool DmabufSource::recognises(Watch *found) const
{
	auto &watch = static_cast<DmabufWatch &>(*found);
	if (watch.file != file_ || watch.first_iova != first_iova_)
		return false;
	watch.last_fd = fd_;
	watch.rounds_unnamed = 0;
	return true;
}

} // namespace vext::cache
