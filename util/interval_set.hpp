// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An interval tree that takes its new nodes in batches.
//
// In a large tree most of an insertion is waiting for memory, one level after another. So the
// newest nodes wait in a short array, and when it is full the paths of all of them are fetched side
// by side. The benchmark's miss among 100,000 regions shows the difference.
#pragma once

#include <span>

#include "util/interval_tree.hpp"

namespace vext {

// The calls are IntervalTree's.
class IntervalSet {
public:
	using Node = IntervalNode;

	void insert(Node &node)
	{
		if (count_ == newest_.size()) {
			tree_.prefetch_paths(newest_);
			for (Node *each : newest_)
				tree_.insert(*each);
			count_ = 0;
		}
		newest_[count_++] = &node;
	}

	void erase(Node &node)
	{
		for (Node *&each : std::span(newest_).first(count_))
			if (each == &node) {
				each = newest_[--count_];
				return;
			}
		tree_.erase(node);
	}

	template <typename Accept> Node *find_containing(Range range, Accept &&accept) const
	{
		Node *node = find_newest([&](Range each) { return each.contains(range); }, accept);
		return node ? node : tree_.find_containing(range, accept);
	}

	template <typename Accept> Node *find_equal(Range range, Accept &&accept) const
	{
		Node *node = find_newest([&](Range each) { return each == range; }, accept);
		return node ? node : tree_.find_equal(range, accept);
	}

	template <typename Accept> Node *find_overlapping(Range range, Accept &&accept) const
	{
		Node *node = find_newest([&](Range each) { return each.overlaps(range); }, accept);
		return node ? node : tree_.find_overlapping(range, accept);
	}

	Node *any_overlapping(Range range) const
	{
		return range.empty() ? nullptr
				     : find_overlapping(range, [](const Node &) { return true; });
	}

private:
	template <typename Fits, typename Accept>
	Node *find_newest(Fits &&fits, Accept &accept) const
	{
		for (Node *each : std::span(newest_).first(count_))
			if (fits(each->range()) && accept(*each))
				return each;
		return nullptr;
	}

	IntervalTree tree_;
	size_t count_ = 0;
	std::array<Node *, 16> newest_{};
};

} // namespace vext
