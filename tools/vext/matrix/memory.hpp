// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The matrix's kinds of memory.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <span>

#include "util/fd.hpp"
#include "util/range.hpp"

namespace matrix {

inline const size_t page = vext::page_size();
constexpr size_t mebibyte = size_t{1} << 20, huge_page = 2 * mebibyte;
constexpr int read_write = PROT_READ | PROT_WRITE;
constexpr int private_anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

// What a cell registers.
inline const size_t buffer_length = 2 * page;

// One mapping, or a part of one, with a buffer in it that nothing has touched yet. No two ever have
// the same addresses, so an entry that one cell leaves in a cache cannot meet the next.
struct Memory {
	Memory(char *at, size_t page_size) : base(at), unit(page_size) {}
	Memory(const Memory &) = delete;
	virtual ~Memory() = default;

	// A page comes before the buffer, so that the mapping can shrink, and another after it.
	char *buffer() const { return base + unit; }
	// What a change covers: the buffer, in whole pages of this kind.
	size_t extent() const { return std::max(unit, buffer_length); }
	char *neighbour() const { return buffer() + buffer_length; }
	size_t length() const { return unit + extent() + unit; }

	// Once touched, whether the kernel has really provided this kind.
	virtual bool is_genuine() const { return true; }

	char *const base;
	const size_t unit;
	vext::Fd file; // mapped from its start at base, if there is one
};

enum class Backing {
	anonymous,
	hugetlb,    // private and anonymous
	executable, // a private mapping of the program's own file
	private_file,
	shared
};

struct Kind {
	const char *name;
	Backing backing;
	// Null if this machine has none. A file is made in the current folder.
	std::unique_ptr<Memory> (*make)();
};

// The first is ordinary anonymous memory.
std::span<const Kind> kinds();

// Attaches a new System V segment, which goes when it is unmapped. Returns 0 or errno.
int attach_segment(void *at, size_t length, int flags);

} // namespace matrix
