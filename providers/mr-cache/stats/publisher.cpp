// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "publisher.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>

#include "util/old_headers.hpp"

namespace vext::cache {

static_assert(offsetof(vext_mr_stat_file, sequence) == 360 &&
		      offsetof(vext_mr_stat_file, stats) == 368,
	      "other processes rely on this layout");

int Publisher::open(const char *name, const char *device)
{
	static constinit std::atomic<uint64_t> last_id{0};

	if (const int error = open_bell())
		return error;
	vext_mr_stat_file contents{
		VEXT_MR_STAT_MAGIC, VEXT_MR_STAT_VERSION,	 sizeof(contents),
		++last_id,	    write_end_.identity().inode, write_end_.get()};
	std::snprintf(contents.name, sizeof(contents.name), "%s", name ? name : "");
	std::snprintf(contents.device, sizeof(contents.device), "%s", device ? device : "");
	return open_file(contents);
}

int Publisher::open_bell()
{
	std::array<int, 2> ends{};
	if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK))
		return errno;
	auto read_end = KeptFd::from(ends[0]), write_end = KeptFd::from(ends[1]);
	if (!read_end || !write_end)
		return (read_end ? write_end : read_end).error().code;
	read_end_ = std::move(*read_end);
	write_end_ = std::move(*write_end);
	// The smallest, as pipes count against their user's quota. Any size works.
	fcntl(fd(), F_SETPIPE_SZ, 1);
	// /proc decides who gets here. The mode keeps that true after the process changes its user.
	return fchmod(fd(), VEXT_MR_STAT_DOORBELL_MODE) ? errno : 0;
}

int Publisher::open_file(const vext_mr_stat_file &contents)
{
	// Writing past this limit would raise SIGXFSZ.
	rlimit limit{};
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < sizeof(contents))
		return EFBIG;
	auto file = KeptFd::from(memfd_create(VEXT_MR_STAT_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	if (!file)
		return file.error().code;
	file_ = std::move(*file);
	// Written, not stored: a lack of memory is then an error, where a fault would be SIGBUS.
	const ssize_t written = pwrite(file_.get(), &contents, sizeof(contents), 0);
	if (written != sizeof(contents))
		return written < 0 ? errno : ENOSPC;

	auto page =
		Mapping::create(sizeof(contents), PROT_READ | PROT_WRITE, MAP_SHARED, file_.get());
	if (!page)
		return page.error().code;
	page_ = std::move(*page);

	// From here on only our mapping can change the file. A child inherits neither that nor the
	// lock, whose owner the kernel names in the asker's own PID namespace.
	constexpr int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL;
	struct flock lock {};
	lock.l_type = F_WRLCK;
	if (madvise(page_.addr(), sizeof(contents), MADV_DONTFORK) ||
	    fcntl(file_.get(), F_ADD_SEALS, seals) || fcntl(file_.get(), F_SETLK, &lock))
		return errno;
	return 0;
}

} // namespace vext::cache
