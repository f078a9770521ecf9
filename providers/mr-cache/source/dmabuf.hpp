// Memory that the caller names by a dma-buf. Its contents cannot be replaced, and an MR keeps it in
// being, so its inode is all that a hit must compare.
#pragma once

#include "source.hpp"
#include "util/kept_fd.hpp"

namespace vext::cache {

// There is one for each get. Its ranges are iovas.
class DmabufSource final : public Source {
public:
	DmabufSource(Dmabuf place, uint64_t iova, const FileIdentity &file)
		: Source({KeySpace::files, Account::idle_bytes}), fd_(place.fd), file_(file),
		  first_iova_(iova - place.offset)
	{
	}

	Pinned pin(Pinner &pinner) override;
	Pinned watch_and_pin(Pinner &pinner) override;
	Range key_of(Range range) const override;
	bool recognises(Watch *watch) const override;

private:
	const int fd_;
	const FileIdentity file_;
	const uint64_t first_iova_; // of the buffer's first byte
};

} // namespace vext::cache
