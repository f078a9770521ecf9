// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "proc_maps.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "map_query.hpp"
#include "monitors/mapping_bounds.hpp"
#include "util/objects.hpp"

namespace vext::mmu {
namespace {

// What the kernel calls the file behind MAP_ANONYMOUS | MAP_HUGETLB, which has no path to open.
constexpr std::string_view anonymous_hugetlb = "/anon_hugepage (deleted)";

} // namespace

Executable Executable::find()
{
	constexpr const char *path = "/proc/thread-self/exe";
	struct stat status {};
	struct statfs file_system {};
	if (stat(path, &status) || statfs(path, &file_system) ||
	    file_system.f_type == TMPFS_MAGIC || file_system.f_type == HUGETLBFS_MAGIC)
		return {};
	Range all{UINTPTR_MAX, 0};
	each_object([&](const dl_phdr_info &program) {
		for (const auto &segment : std::span(program.dlpi_phdr, program.dlpi_phnum))
			if (const uintptr_t start = program.dlpi_addr + segment.p_vaddr;
			    segment.p_type == PT_LOAD)
				all = {std::min(all.start, start),
				       std::max<uintptr_t>(all.end, start + segment.p_memsz)};
		return true;
	});
	return {all.pages(), status.st_ino};
}

Result<int> ProcMaps::this_thread()
{
	std::array<char, 64> target; // PID/task/TID
	const ssize_t length = readlink("/proc/thread-self", target.data(), target.size());
	if (length < 0)
		return last_error();
	const std::string_view path(target.data(), static_cast<size_t>(length));
	int thread = 0;
	if (std::from_chars(path.begin() + (path.rfind('/') + 1), path.end(), thread).ec !=
	    std::errc())
		return Error{EIO};
	return thread;
}

Result<Vma> ProcMaps::query(uintptr_t address) const
{
	auto found = query_map(fd_, address);
	if (!found)
		return found.error();
	Vma vma{found->range,
		!found->shared && (!found->has_file || executable_.has(found->range, found->inode)),
		found->accessible};
	if (found->hugetlb && !found->shared) {
		std::array<char, anonymous_hugetlb.size() + 1> name;
		auto named = query_map(fd_, address, name);
		vma.huge =
			named && named->name == anonymous_hugetlb && named->inode == found->inode;
	}
	return vma;
}

// Shared anonymous memory has a file too.
Result<Vma> ProcMaps::describe(Range mapping) const
{
	std::array<char, 80> path;
	std::snprintf(path.data(), path.size(), "/proc/%d/map_files/%" PRIxPTR "-%" PRIxPTR,
		      thread_, mapping.start, mapping.end);
	// The name outlives the file if the next mapping has the same bounds, but the link does
	// not.
	if (char first = 0; readlink(path.data(), &first, 1) > 0)
		return Vma{mapping, false, {}};
	if (errno != ENOENT)
		return last_error();
	// The name is missing too if /proc is out of reach, or if the bounds have changed.
	*std::strrchr(path.data(), '/') = '\0';
	if (struct stat status{}; lstat(path.data(), &status))
		return Error{EACCES};
	if (!has_bounds(mapping))
		return Error{EAGAIN};
	return Vma{mapping, true, {}};
}

Vma ProcMaps::describe(const MapsLine &line) const
{
	return {line.range,
		!line.shared() && (!line.has_file || executable_.has(line.range, line.inode)),
		line.accessible(), !line.shared() && line.name == anonymous_hugetlb};
}

Result<Vma> ProcMaps::find(uintptr_t address) const
{
	if (auto answer = query(address); answer || answer.error().code == ENOENT)
		return answer;

	// The executable comes early in the list.
	if (executable_.segments.contains({address, address + 1})) {
		Result<Vma> found = Error{ENOENT};
		const int error = each_mapping(fd_, [&](const MapsLine &line) {
			if (line.range.contains({address, address + 1}))
				found = describe(line);
			return line.range.end <= address;
		});
		return error ? Error{error} : found;
	}
	auto bounds = mapping_bounds(address);
	if (bounds)
		return describe(*bounds);
	if (bounds.error().code == EMEDIUMTYPE)
		return Vma{Range{address, address + 1}.pages(), false, {}};
	return bounds.error();
}

int ProcMaps::each(const std::function<void(const Vma &)> &visit) const
{
	return each_mapping(fd_, [&](const MapsLine &line) {
		visit(describe(line));
		return true;
	});
}

} // namespace vext::mmu
