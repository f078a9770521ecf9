// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The bytes that each MR of the caches really covers, which may be more than it shows the program.
//
// A forked child needs this for the MRs that it inherits, and can find any lock held. So there is
// none, and a note is never freed, only used again.
#pragma once

#include <array>
#include <atomic>

#include <infiniband/verbs.h>

#include "util/range.hpp"

namespace vext::preload {

class Span {
	struct Note {
		std::atomic<const void *>
			mr; // null if it is free, and its own address if it is taken
		Range range;
		Note *next;
	};

public:
	// Takes the MR's note, if it has one. That comes before any call that may free the MR,
	// whose address another thread's may then get.
	explicit Span(const ibv_mr *mr) : mr_(mr), note_(take(mr, mr)) {}
	// Puts it back.
	~Span()
	{
		if (note_)
			note_->mr = mr_;
	}
	Span(const Span &) = delete;

	bool is_wider_than_shown() const
	{
		return note_ && note_->range != Range::of(mr_->addr, mr_->length);
	}
	void forget() { mr_ = nullptr; }

	// False if there is no memory.
	bool set(Range range)
	{
		if (!note_ && !(note_ = take(mr_, nullptr)) &&
		    (note_ = new (std::nothrow) Note{})) {
			std::atomic<Note *> &head = list_of(mr_);
			note_->mr = note_;
			for (note_->next = head; !head.compare_exchange_weak(note_->next, note_);) {
			}
		}
		if (note_)
			note_->range = range;
		return note_;
	}

private:
	static std::atomic<Note *> &list_of(const ibv_mr *mr)
	{
		static constinit std::array<std::atomic<Note *>, 4096> lists{};
		return lists[uint64_t{reinterpret_cast<uintptr_t>(mr)} * 0x9e3779b97f4a7c15 >> 52];
	}

	static Note *take(const ibv_mr *mr, const void *holding)
	{
		for (Note *note = list_of(mr); note; note = note->next)
			if (const void *seen = note->mr;
			    seen == holding && note->mr.compare_exchange_strong(seen, note))
				return note;
		return nullptr;
	}

	const ibv_mr *mr_;
	Note *note_;
};

} // namespace vext::preload
