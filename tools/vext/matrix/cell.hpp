// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Measures a cache in one cell of the matrix.
#pragma once

#include <string>
#include <variant>

#include "changes.hpp"

namespace matrix {

// What became of one get, write by the CPU, transfer and put.
struct Use {
	enum Served {
		refused,
		hit,
		miss,
		bypass,
		try_again
	};

	Served served = refused;
	bool fresh = true;
	std::string reason; // of a bypass
};

// A cache under test.
class Subject {
public:
	virtual ~Subject() = default;

	// Stamps the buffer after the get, so that only the pages mapped now have the bytes.
	virtual Use use(char *buffer, bool writable) = 0;
	// False if the cache has no such call.
	virtual bool invalidate(char *) { return false; }
	virtual void end_cell() {}
};

// Uses of a buffer, until the cache has shown whether it keeps it.
struct Phase {
	bool fresh = true;   // every transfer was
	std::string keeping; // "cached", or why not
};

struct Cell {
	Phase before, after;
	std::optional<Phase> after_invalidate; // only tried if after is stale

	// "fresh", "bypassed:REASON", "limit" if invalidate cures it, "stale" or "broken".
	std::string verdict() const;
};

// Why a cell does not apply.
enum class Skipped {
	no_memory,	// the machine has none of that kind
	not_registered, // the device does not take it
	no_change	// the kernel refuses the change, or it makes no sense for that kind
};

// Call the subject's end_cell() afterwards. See check.hpp for what it throws. If a cell is skipped
// because a call failed, errno is that call's.
std::variant<Cell, Skipped> measure(Subject &subject, const Change &change, const Kind &kind,
				    const Machine &machine = {});

} // namespace matrix
