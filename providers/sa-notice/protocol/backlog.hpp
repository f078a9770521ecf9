// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <deque>
#include <memory>
#include <set>

#include "protocol.hpp"

namespace vext::notices {

// The messages that a listener has yet to read.
//
// A listener that gets a reset asks the SA how things stand. No notice from before the loss may
// follow that reset, or it would undo what the listener has learnt. So once one notice is dropped,
// all are, until the backlog has been read to its end. The resets come there.
class Backlog {
public:
	using Entry = std::shared_ptr<const Message>;

	explicit Backlog(size_t limit) : limit_(limit) {}

	// For a message that must not be lost. The caller bounds how many there are.
	void push(const Message &message) { queue_.push_back(std::make_shared<Message>(message)); }

	// If this refuses a notice, call reset() for each id that it was for.
	[[nodiscard]] bool offer(const Entry &notice)
	{
		if (!has_room())
			return false;
		queue_.push_back(notice);
		return true;
	}

	void reset(uint32_t id)
	{
		if (has_room())
			push(reset_of(id));
		else
			owed_.insert(id);
	}

	void forget(uint32_t id) { owed_.erase(id); }

	bool empty() const { return queue_.empty() && owed_.empty(); }
	Message front() const { return queue_.empty() ? reset_of(*owed_.begin()) : *queue_[0]; }
	void pop()
	{
		if (queue_.empty())
			owed_.erase(owed_.begin());
		else
			queue_.pop_front();
	}

private:
	static Message reset_of(uint32_t id) { return {.type = Message::reset, .id = id}; }
	bool has_room() const { return owed_.empty() && queue_.size() < limit_; }

	size_t limit_;
	std::deque<Entry> queue_;
	std::set<uint32_t> owed_;
};

} // namespace vext::notices
