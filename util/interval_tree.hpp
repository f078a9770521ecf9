// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An intrusive AVL tree of ranges that may overlap. It never allocates, and is not thread safe.
// Each node knows the highest end below it, which Boost.Intrusive's trees cannot keep up.
#pragma once

#include <algorithm>
#include <array>
#include <functional>

#include "util/range.hpp"

namespace vext {

class IntervalNode {
public:
	Range range() const { return range_; }

	// Only while the node is in no tree.
	void set_range(Range range) { range_ = range; }

private:
	friend class IntervalTree;

	std::array<IntervalNode *, 2> child_{};
	Range range_;
	uintptr_t reach_ = 0; // the highest end in this subtree
	uint8_t height_ = 0;  // last, so that a derived class can use the padding
};

class IntervalTree {
public:
	using Node = IntervalNode;

	bool empty() const { return !root_; }
	int height() const { return height(root_); }

	void insert(Node &node)
	{
		node.child_ = {};
		refresh(node);

		Path path;
		size_t depth = 0;
		Node **link = &root_;
		while (Node *at = *link) {
			at->reach_ = std::max(at->reach_, node.reach_);
			path[depth++] = link;
			link = &at->child_[side_of(node, *at)];
		}
		*link = &node;
		while (depth && rebalance(*path[--depth])) {
		}
	}

	// Starts fetching all that inserting these nodes will read.
	template <size_t count> void prefetch_paths(const std::array<Node *, count> &nodes) const
	{
		std::array<const Node *, count> at;
		at.fill(root_);
		for (bool more = root_; std::exchange(more, false);)
			for (size_t i = 0; i < count; i++) {
				if (!at[i])
					continue;
				// Both, as rebalancing reads the sibling too.
				for (const Node *child : at[i]->child_)
					if (child) {
						__builtin_prefetch(child);
						__builtin_prefetch(&child->height_);
					}
				at[i] = at[i]->child_[side_of(*nodes[i], *at[i])];
				more = true;
			}
	}

	void erase(Node &node)
	{
		Path path;
		size_t depth = 0;
		Node **link = &root_;
		for (Node *at = *link; at != &node; at = *link) {
			path[depth++] = link;
			link = &at->child_[side_of(node, *at)];
		}

		const size_t own_depth = depth;
		if (node.child_[left] && node.child_[right]) {
			path[depth++] = link;
			Node **heir_link = &node.child_[right];
			while ((*heir_link)->child_[left]) {
				path[depth++] = heir_link;
				heir_link = &(*heir_link)->child_[left];
			}
			Node &heir = **heir_link;
			*heir_link = heir.child_[right];
			heir.child_ = node.child_;
			heir.height_ = node.height_;
			heir.reach_ = node.reach_;
			*link = &heir;
			path[own_depth + 1] = &heir.child_[right];
		} else {
			*link = node.child_[node.child_[left] ? left : right];
		}
		// The heir's reach may be the erased node's, so do not stop below the heir.
		while (depth && (rebalance(*path[--depth]) || depth > own_depth)) {
		}
	}

	// These offer nodes to accept, and return the first that it takes, or null.

	template <typename Accept> Node *find_containing(Range range, Accept &&accept) const
	{
		return containing_below(root_, range, accept);
	}

	template <typename Accept> Node *find_equal(Range range, Accept &&accept) const
	{
		return equal_below(root_, range, accept);
	}

	template <typename Accept> Node *find_overlapping(Range range, Accept &&accept) const
	{
		// A node overlaps if it starts no later than the last byte, and ends after the
		// first.
		return containing_below(root_, {range.end - 1, range.start + 1}, accept);
	}

	Node *any_overlapping(Range range) const
	{
		return range.empty() ? nullptr
				     : find_overlapping(range, [](const Node &) { return true; });
	}

private:
	static constexpr size_t left = 0, right = 1;
	using Path = std::array<Node **, 64>; // enough for more nodes than memory holds

	static int height(const Node *node) { return node ? node->height_ : 0; }
	static uintptr_t reach(const Node *node) { return node ? node->reach_ : 0; }

	static bool before(Range a, Range b)
	{
		return a.start != b.start ? a.start < b.start : a.end < b.end;
	}

	static size_t side_of(const Node &node, const Node &at)
	{
		const Range a = node.range_, b = at.range_;
		return (a == b ? std::less<>()(&node, &at) : before(a, b)) ? left : right;
	}

	template <typename Accept>
	static Node *containing_below(Node *at, Range range, Accept &accept)
	{
		for (; at && at->reach_ >= range.end; at = at->child_[left]) {
			// If this node starts too late, so does all to its right.
			if (at->range_.start > range.start)
				continue;
			if (at->range_.end >= range.end && accept(*at))
				return at;
			if (Node *found = containing_below(at->child_[right], range, accept))
				return found;
		}
		return nullptr;
	}

	template <typename Accept> static Node *equal_below(Node *at, Range range, Accept &accept)
	{
		while (at && at->range_ != range)
			at = at->child_[before(range, at->range_) ? left : right];
		if (!at || accept(*at))
			return at;
		Node *found = equal_below(at->child_[left], range, accept);
		return found ? found : equal_below(at->child_[right], range, accept);
	}

	static void refresh(Node &node)
	{
		const Node *a = node.child_[left], *b = node.child_[right];
		node.height_ = static_cast<uint8_t>(1 + std::max(height(a), height(b)));
		node.reach_ = std::max({node.range_.end, reach(a), reach(b)});
	}

	// Lifts the child on the given side into its parent's place.
	static void rotate(Node *&link, size_t side)
	{
		Node &parent = *link;
		Node &child = *parent.child_[side];
		parent.child_[side] = child.child_[1 - side];
		child.child_[1 - side] = &parent;
		refresh(parent);
		refresh(child);
		link = &child;
	}

	// True if the subtree's height or reach changed, so that its parent needs a look too.
	static bool rebalance(Node *&link)
	{
		Node &node = *link;
		const int old_height = node.height_;
		const uintptr_t old_reach = node.reach_;
		const int tilt = height(node.child_[right]) - height(node.child_[left]);
		if (tilt < -1 || tilt > 1) {
			const size_t side = tilt > 0 ? right : left;
			const Node &tall = *node.child_[side];
			if (height(tall.child_[1 - side]) > height(tall.child_[side]))
				rotate(node.child_[side], 1 - side);
			rotate(link, side);
		} else {
			refresh(node);
		}
		return height(link) != old_height || reach(link) != old_reach;
	}

	Node *root_ = nullptr;
};

} // namespace vext
