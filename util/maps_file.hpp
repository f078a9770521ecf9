// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Reads /proc/PID/maps. That takes time in proportion to the number of mappings, and no memory.
#pragma once

#include <fcntl.h>

#include <array>
#include <charconv>
#include <optional>

#include "util/fd.hpp"
#include "util/range.hpp"
#include "util/text.hpp"

namespace vext {

struct MapsLine {
	// start-end permissions offset device inode [name]
	static std::optional<MapsLine> parse(std::string_view text)
	{
		const auto take_hex = [&](char separator, uintptr_t &value) {
			const std::string_view field = take_field(text, separator);
			return std::from_chars(field.begin(), field.end(), value, 16).ec ==
			       std::errc();
		};
		MapsLine line;
		if (!take_hex('-', line.range.start) || !take_hex(' ', line.range.end))
			return {};
		line.permissions = take_field(text, ' ');
		take_field(text, ' ');
		const bool has_device = take_field(text, ' ') != "00:00";
		const std::string_view inode = take_field(text, ' ');
		std::from_chars(inode.begin(), inode.end(), line.inode);
		line.has_file = line.inode || has_device;
		line.name = trim(text);
		return line;
	}

	bool allows(char right) const { return permissions.find(right) != std::string_view::npos; }
	bool accessible() const { return !permissions.starts_with("---"); }
	bool shared() const { return permissions.ends_with('s'); }

	Range range;
	bool has_file = false;
	uint64_t inode = 0;
	std::string_view permissions, name; // a long name is cut short
};

// Visits the mappings in order, until visit returns false. 0 or an errno value.
template <typename Visit> int each_mapping(int maps, Visit &&visit)
{
	std::array<char, 2048> chunk;
	std::array<char, 128> text;
	size_t used = 0;

	for (off_t offset = 0;;) {
		const ssize_t bytes =
			syscall(SYS_pread64, maps, chunk.data(), chunk.size(), offset);
		if (bytes <= 0)
			return bytes ? errno : 0;
		offset += bytes;
		for (const char c : std::string_view(chunk.data(), static_cast<size_t>(bytes))) {
			if (c != '\n') {
				if (used < text.size())
					text[used++] = c;
				continue;
			}
			const auto line = MapsLine::parse({text.data(), std::exchange(used, 0)});
			if (!line)
				return EIO;
			if (!visit(*line))
				return 0;
		}
	}
}

// Whether all of the range is mapped now, in mappings that pass the test. It has no answer if they
// cannot be read.
template <typename Test> std::optional<bool> all_mappings_in(Range range, Test &&passes)
{
	const Fd maps(open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC));
	const int error = each_mapping(maps.get(), [&](const MapsLine &line) {
		if (line.range.end <= range.start)
			return true;
		if (line.range.start > range.start || !passes(line))
			return false;
		range.start = line.range.end;
		return !range.empty();
	});
	return error ? std::nullopt : std::optional(range.empty());
}

// Whether every one of the pages is in memory. It faults none in.
inline bool is_resident(Range pages)
{
	std::array<unsigned char, 1024> flags;
	while (!pages.empty()) {
		const size_t count = std::min(flags.size(), pages.length() / page_size());
		if (syscall(SYS_mincore, pages.start, count * page_size(), flags.data()) ||
		    !std::all_of(flags.begin(), flags.begin() + count,
				 [](unsigned char each) { return each & 1; }))
			return false;
		pages.start += count * page_size();
	}
	return true;
}

} // namespace vext
