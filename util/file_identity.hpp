// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <optional>

namespace vext {

// Tells one open file from whatever may take its number.
struct FileIdentity {
	dev_t device = 0;
	ino_t inode = 0;
	// Several open files can have one inode, as all eventfds do. But each has its own number
	// for the signal that O_ASYNC would send, and that means nothing while O_ASYNC is off.
	int mark = 0;

	// Without the mark, and so the same for every open file of the inode.
	static std::optional<FileIdentity> inode_of(int fd)
	{
		struct stat status {};
		// Not fstat, for the reason that KeptFd::open_for_reading gives.
		if (fstatat(fd, "", &status, AT_EMPTY_PATH))
			return {};
		return FileIdentity{status.st_dev, status.st_ino};
	}

	static std::optional<FileIdentity> of(int fd)
	{
		auto identity = inode_of(fd);
		if (identity)
			identity->mark = fcntl(fd, F_GETSIG);
		return identity;
	}

	bool operator==(const FileIdentity &) const = default;
};

} // namespace vext
