// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Measures a cache in one cell of the matrix.
#pragma once

#include <string>

#include "tests/support/device.hpp"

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

// Stamps the buffer, and tells whether a transfer through the key moves that stamp.
bool sends_new_stamp(test::Device &device, uint32_t lkey, char *buffer);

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

// Nothing if the cell is not applicable.
std::optional<Cell> measure(Subject &subject, const Change &change, const Kind &kind);

// Measures every cell, shows each applicable one to inspect, and prints and returns the verdicts:
// a line of kinds and then a line for each change, in which "-" is not applicable.
using Inspector = std::function<void(const Change &, const Kind &, const Cell &)>;
std::string measure_all(Subject &subject, const Inspector &inspect = {});

} // namespace matrix
