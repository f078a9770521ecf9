// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An interval tree that takes its new nodes in batches.
//
// In a large tree most of an insertion is waiting for memory, one level after another. So the
// newest nodes wait in a short array, and when it is full the paths of all of them are fetched side
// by side. A node that leaves soon never touches the tree. The rules on locks are the tree's.
#pragma once

#include "util/interval_tree.hpp"

namespace vext {

class IntervalSet {
public:
	using Node = IntervalNode;

	bool empty() const { return !count() && tree_.empty(); }

	void insert(Node &node)
	{
		if (count() == batch) {
			std::array<Node *, batch> nodes;
			for (size_t i = 0; i < batch; i++)
				nodes[i] = newest(i);
			tree_.prefetch_paths(nodes);
			for (Node *each : nodes)
				tree_.insert(*each);
			count_.store(0, std::memory_order_release);
		}
		const size_t used = count();
		newest_[used].store(&node, std::memory_order_release);
		count_.store(used + 1, std::memory_order_release);
	}

	void erase(Node &node)
	{
		const size_t used = count();
		for (size_t i = 0; i < used; i++)
			if (newest(i) == &node) {
				newest_[i].store(newest(used - 1), std::memory_order_release);
				count_.store(used - 1, std::memory_order_release);
				return;
			}
		tree_.erase(node);
	}

	Node *find_containing(Range range) const
	{
		Node *node = find_newest([&](Range each) { return each.contains(range); });
		return node ? node : tree_.find_containing(range);
	}

	Node *find_equal(Range range) const
	{
		Node *node = find_newest([&](Range each) { return each == range; });
		return node ? node : tree_.find_equal(range);
	}

	Node *any_overlapping(Range range) const
	{
		Node *node = find_newest([&](Range each) { return each.overlaps(range); });
		return node ? node : tree_.any_overlapping(range);
	}

private:
	static constexpr size_t batch = 16;

	// These pair with the releases above: a counted slot holds a constructed node.
	size_t count() const { return count_.load(std::memory_order_acquire); }
	Node *newest(size_t i) const { return newest_[i].load(std::memory_order_acquire); }

	template <typename Wanted> Node *find_newest(Wanted &&wanted) const
	{
		for (size_t i = count(); i--;)
			if (Node *node = newest(i); wanted(node->range()))
				return node;
		return nullptr;
	}

	IntervalTree tree_;
	std::atomic<size_t> count_{0};
	std::array<std::atomic<Node *>, batch> newest_{};
};

} // namespace vext
