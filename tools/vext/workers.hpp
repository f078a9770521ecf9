// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Runs work in child processes, where it may fail, crash or hang, or change the process for good.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace vext::tool {

struct Answer {
	bool failed;
	std::string text;  // the result, or why there is none
	bool died = false; // it crashed or hung

	std::string for_report() const { return failed ? "error: " + text : text; }
};

// Runs cases, so that one that goes wrong spoils no other. The process that uses it must have no
// other thread, unless the work needs none of their locks.
class Workers {
public:
	using Reply = std::function<void(const std::string &result)>;
	// Runs in a child, and replies once for each case, in order, from the first that is still
	// to do. The message of an exception becomes the answer to the case at hand.
	using Work = std::function<void(size_t first, const Reply &reply)>;

	// The timeout is for each case. Each child first calls prepare, if there is one.
	explicit Workers(std::chrono::seconds timeout = std::chrono::seconds(10),
			 std::function<void()> prepare = {})
		: timeout_(timeout), prepare_(std::move(prepare))
	{
	}

	// After a case that fails, a new child goes on with the next.
	std::vector<Answer> run(size_t count, const Work &work);
	Answer run_one(const std::function<std::string()> &work);

private:
	void run_one_child(size_t count, const Work &work, std::vector<Answer> &answers);

	const std::chrono::seconds timeout_;
	const std::function<void()> prepare_;
	int hangs_ = 0;
};

} // namespace vext::tool
