// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Which threads of this process are ours.
#pragma once

#include <sys/types.h>

#include <array>
#include <mutex>

#include "util/old_headers.hpp"

namespace vext::ext {

// One for each process. Its methods need the lock, under which nothing is allocated.
class Roster {
public:
	// It lives on the stack of its thread, for as long as the body runs.
	struct Entry {
		pid_t id = 0;
		Entry *next = nullptr;
	};

	void add(Entry &entry);
	void remove(Entry &entry);

	size_t size() const;
	bool has(pid_t id) const;

	// Whether a thread that has left the roster may still be on its way out of the process. If
	// its ID has been given to a new thread, the answer is a needless yes.
	bool any_leaving() const;

	std::mutex lock;

private:
	Entry *first_ = nullptr;
	std::array<pid_t, 16> last_removed_{};
	size_t removals_ = 0;
};

// Keeps the calling thread on the roster for a scope, however that is left.
class Enrolment {
public:
	explicit Enrolment(Roster &roster) : roster_(roster)
	{
		const std::lock_guard guard(roster_.lock);
		roster_.add(entry_);
	}
	~Enrolment()
	{
		const std::lock_guard guard(roster_.lock);
		roster_.remove(entry_);
	}
	Enrolment(const Enrolment &) = delete;

private:
	Roster &roster_;
	Roster::Entry entry_{gettid()};
};

} // namespace vext::ext
