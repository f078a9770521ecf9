// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One process's line of JSON in the file of --stats-file.
//
// A program may end without running any code of ours, as Go's do. So the line is appended when
// there is first something to say, with room to spare, and then rewritten in its place.
#pragma once

#include <chrono>
#include <mutex>
#include <string>

#include "figures.hpp"
#include "util/kept_fd.hpp"

namespace vext::adapter {

// Thread safe.
class StatsLine {
public:
	explicit StatsLine(std::string path);

	// A write may be slow, on a shared file system. So this one is left out unless they have
	// taken only a small share of the time. It does not allocate.
	void update(const Figures &figures);
	void finish(const Figures &figures);

private:
	using Clock = std::chrono::steady_clock;

	void write(const Figures &figures, bool is_final);
	void format(const Figures &figures, bool is_final);
	int open();
	int store();

	const std::string path_;
	std::atomic<Clock::time_point> next_update_{};

	std::mutex lock_; // guards the rest
	std::string line_;
	size_t head_ = 0; // the length of its constant start
	KeptFd file_;
	bool is_regular_ = false, is_closed_ = false;
	off_t place_ = -1;
};

} // namespace vext::adapter
