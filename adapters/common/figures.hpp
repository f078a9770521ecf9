// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the adapters of one process count. It lies in a memfd, where `vext stat` of the same release
// reads it.
#pragma once

#include <array>
#include <cstdint>

namespace vext::adapter {

constexpr const char *figures_file = "vext-adapters";

enum class Stack {
	verbs,
	ucx,
	libfabric
};

// The first four are of the adapter for libibverbs, and the same places serve the others.
enum Figure {
	asked,	// registrations by the program that succeeded
	hits,	// served by an MR that had been used before
	passed, // left to libibverbs
	made,	// by libibverbs, for the program or for a cache

	checked = 0, // look-ups
	registered,
	not_kept,
	invalidated
};

struct StackNames {
	const char *key, *title;
	std::array<const char *, 4> figures;
};

// In the order of the enums.
constexpr std::array<StackNames, 3> stack_names{
	{{"verbs", "libibverbs", {"registrations", "hits", "passed_through", "made"}},
	 {"ucx", "UCX", {"checked", "registrations", "not_kept", "invalidated"}},
	 {"libfabric", "libfabric", {"checked", "registrations", "not_kept", "invalidated"}}}};

struct StackFigures {
	enum State : uint32_t {
		unused,
		on,
		off
	};

	State state;
	uint16_t major, minor; // the stack's version, or 0
	std::array<uint64_t, 4> counts;
};

using Figures = std::array<StackFigures, stack_names.size()>;

} // namespace vext::adapter
