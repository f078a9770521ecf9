// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "executable.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <cstdlib>
#include <cstring>

#include "util/fd.hpp"
#include "util/text.hpp"

namespace vext::tool {
namespace {

bool gains_privileges(const std::string &path, const struct stat &status)
{
	return (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
	       (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
	       (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

// The dynamic linker itself has no interpreter either, but unlike a static program it has a name.
bool is_static(const Fd &file)
{
	const auto read = [&](auto &into, uint64_t offset) {
		return pread(file.get(), &into, sizeof(into), static_cast<off_t>(offset)) ==
		       sizeof(into);
	};
	ElfW(Ehdr) header{};
	ElfW(Phdr) segment{};
	if (!read(header, 0) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_phentsize != sizeof(segment))
		return false;
	for (size_t i = 0; i < header.e_phnum; i++) {
		if (!read(segment, header.e_phoff + i * sizeof(segment)) ||
		    segment.p_type == PT_INTERP)
			return false;
		ElfW(Dyn) entry{};
		for (uint64_t at = 0; segment.p_type == PT_DYNAMIC && at < segment.p_filesz &&
				      read(entry, segment.p_offset + at);
		     at += sizeof(entry))
			if (entry.d_tag == DT_SONAME)
				return false;
	}
	return true;
}

} // namespace

std::string find_in_path(const std::string &name)
{
	if (name.find('/') != std::string::npos)
		return name;
	const char *variable = std::getenv("PATH");
	// An empty entry is the current folder, even if it is the last.
	const std::string list = std::string(variable ? variable : "/bin:/usr/bin") + ':';
	for (std::string_view folders = list; !folders.empty();) {
		const std::string folder(take_field(folders, ':'));
		std::string path = (folder.empty() ? "." : folder) + "/" + name;
		if (struct stat status{}; !stat(path.c_str(), &status) && S_ISREG(status.st_mode) &&
					  !access(path.c_str(), X_OK))
			return path;
	}
	return {};
}

const char *why_no_preload(const std::string &name)
{
	const std::string path = find_in_path(name);
	struct stat status {};
	if (stat(path.c_str(), &status) || !S_ISREG(status.st_mode))
		return nullptr;
	if (gains_privileges(path, status))
		return "it gains privileges when it starts";
	return is_static(Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC))) ? "it is linked statically"
								       : nullptr;
}

} // namespace vext::tool
