// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What --stats prints.
#pragma once

#include <atomic>
#include <cstdint>

namespace vext::preload {

// Counts only with --stats, as every thread would write to it.
class Counter {
public:
	void count();
	uint64_t value() const { return value_; }

private:
	std::atomic<uint64_t> value_{0};
};

// Of registrations that succeeded.
struct Report {
	Counter asked;	// by the program
	Counter hits;	// served by an MR that had been used before
	Counter passed; // left to libibverbs
	Counter made;	// by libibverbs, for the program or for a cache

	// One line on standard error, unless nothing was asked.
	void print() const;
};

} // namespace vext::preload
