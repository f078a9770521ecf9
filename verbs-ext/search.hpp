// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Where plugins are, and in which order.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace vext::ext {

// The same under every name of a file.
struct FileId {
	dev_t device;
	ino_t inode;

	static std::optional<FileId> of(const std::string &path);
	bool operator==(const FileId &) const = default;
};

struct FoundFile {
	std::string path;
	std::optional<FileId> id;
	std::string error; // set for a folder that is there but cannot be searched
};

// Every plugin file once, in search order.
std::vector<FoundFile> find_plugin_files();

// The absolute path without symbolic links, or the path itself if it leads nowhere.
std::string resolve_path(const std::string &path);

// The name under which this library was loaded.
const char *library_name();

} // namespace vext::ext
