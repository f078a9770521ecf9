// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "elf_check.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "message.hpp"
#include "util/fd.hpp"

// The linker's name for this library's own ELF header, which says what the process can load.
extern "C" const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

namespace vext::ext {
namespace {

template <typename T> bool read_at(const Fd &file, T &value, uint64_t offset)
{
	return lseek(file.get(), static_cast<off_t>(offset), SEEK_SET) >= 0 &&
	       TEMP_FAILURE_RETRY(file.read(&value, sizeof(T))) == sizeof(T);
}

std::string check_contents(const Fd &file, uint64_t size)
{
	constexpr const char *truncated = "the file is truncated";
	const auto fits = [size](uint64_t offset, uint64_t length) {
		return length == 0 || (offset <= size && length <= size - offset);
	};

	std::array<char, SELFMAG> magic{};
	if (size == 0)
		return "the file is empty";
	if (!read_at(file, magic, 0) || std::memcmp(magic.data(), ELFMAG, SELFMAG) != 0)
		return "not an ELF file";

	ElfW(Ehdr) header{};
	if (!read_at(file, header, 0))
		return truncated;
	const ElfW(Ehdr) &ours = __ehdr_start;
	if (header.e_ident[EI_CLASS] != ours.e_ident[EI_CLASS] ||
	    header.e_ident[EI_DATA] != ours.e_ident[EI_DATA] || header.e_machine != ours.e_machine)
		return "built for another architecture";
	if (header.e_type != ET_DYN || header.e_phentsize != sizeof(ElfW(Phdr)))
		return "not a shared object";

	if (!fits(header.e_phoff, uint64_t{header.e_phnum} * header.e_phentsize) ||
	    !fits(header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize))
		return truncated;
	for (unsigned i = 0; i < header.e_phnum; i++) {
		ElfW(Phdr) segment{};
		if (!read_at(file, segment, header.e_phoff + i * sizeof(segment)) ||
		    !fits(segment.p_offset, segment.p_filesz))
			return truncated;
	}
	return {};
}

} // namespace

std::string file_error(const char *action)
{
	const int code = errno;
	if (code == EMFILE || code == ENFILE || code == ENOMEM)
		throw std::system_error(code, std::generic_category());
	return message("cannot %s: %s", action, describe_errno(code).data()).data();
}

std::string check_shared_object(const std::string &path)
{
	struct stat status = {};
	if (stat(path.c_str(), &status) != 0)
		return file_error("open the file");
	if (!S_ISREG(status.st_mode))
		return "not a regular file";
	const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
	if (!file)
		return file_error("open the file");
	return check_contents(file, status.st_size);
}

} // namespace vext::ext
