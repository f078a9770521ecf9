// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Tells a new notice from one that has come before.
//
// Its content cannot tell: a switch sends the very same notice for every change of a link. But a
// Report that the SA sends again keeps its transaction ID. And while two of our records cover one
// trap, each notice comes as exactly two Reports, of which the second can be late.
#pragma once

#include <deque>

#include "mad.hpp"

namespace vext::notices {

class Repeats {
public:
	bool is_retransmission(const Report &report)
	{
		const auto same = [&](const Report &other) {
			return other.transaction == report.transaction &&
			       other.notice == report.notice;
		};
		if (std::any_of(recent_.begin(), recent_.end(), same))
			return true;
		remember(recent_, report);
		return false;
	}

	// For a notice that is expected twice.
	bool is_second_copy(const Notice &notice)
	{
		const auto first = std::find(first_copies_.begin(), first_copies_.end(), notice);
		if (first == first_copies_.end()) {
			remember(first_copies_, notice);
			return false;
		}
		first_copies_.erase(first);
		return true;
	}

	// For any notice.
	bool is_late_copy(const Notice &notice)
	{
		std::erase_if(unpaired_, [&](const Notice &earlier) {
			return opposite_of(earlier.trap()) == notice.trap() &&
			       std::equal(earlier.gid().begin(), earlier.gid().end(),
					  notice.gid().begin());
		});
		return std::erase(unpaired_, notice);
	}

	// Call it when the record for that trap has gone, with the records that are left.
	//
	// A notice that has come once may have been sent once, or its second copy may be on the
	// way. A port cannot leave twice without returning, and it is the same with the other three
	// traps of a GID. So we can wait for such a copy for as long as we would hear of the
	// opposite.
	void end_overlap(uint16_t subscribed, const Records &held)
	{
		const auto ends = [&](const Notice &notice) {
			return covers(subscribed, notice.trap());
		};
		for (const Notice &notice : first_copies_)
			if (ends(notice))
				remember(unpaired_, notice);
		std::erase_if(first_copies_, ends);
		std::erase_if(unpaired_, [&](const Notice &notice) {
			const auto opposite = opposite_of(notice.trap());
			return !opposite || !any_covers(held, *opposite);
		});
	}

	// For when the opposite may have been missed, or the copy is long overdue.
	void forget_unpaired() { unpaired_.clear(); }

private:
	static std::optional<uint16_t> opposite_of(uint16_t trap)
	{
		if (trap < VEXT_SA_TRAP_GID_IN_SERVICE || trap > VEXT_SA_TRAP_MCAST_DELETED)
			return {};
		return static_cast<uint16_t>(trap ^ 1);
	}

	template <typename T> static void remember(std::deque<T> &list, const T &item)
	{
		constexpr size_t limit = 4096;
		if (list.size() == limit)
			list.pop_front();
		list.push_back(item);
	}

	std::deque<Report> recent_;
	std::deque<Notice> first_copies_; // while records overlap
	std::deque<Notice> unpaired_;	  // and afterwards
};

} // namespace vext::notices
