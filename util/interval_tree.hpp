// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An intrusive AVL tree of ranges that may overlap. It never allocates.
//
// Changes need a lock. The two find calls may also run without it, provided that a node's memory
// stays a node: they then end after a bounded walk, and may miss or give a wrong node, so the
// caller must check what it gets. That, and the augmentation, is why this is not a Boost.Intrusive
// tree.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>

#include "util/range.hpp"

namespace vext {

class IntervalNode {
public:
	Range range() const { return {load(start_), load(end_)}; }

	// Only while the node is in no tree.
	void set_range(Range range)
	{
		start_.store(range.start, std::memory_order_relaxed);
		end_.store(range.end, std::memory_order_relaxed);
	}

private:
	friend class IntervalTree;

	static uintptr_t load(const std::atomic<uintptr_t> &word)
	{
		return word.load(std::memory_order_relaxed);
	}

	std::array<std::atomic<IntervalNode *>, 2> child_{};
	std::atomic<uintptr_t> start_{0}, end_{0};
	std::atomic<uintptr_t> reach_{0}; // the highest end in this subtree
	uint8_t height_ = 0;		  // last, so that a derived class can use the padding
};

class IntervalTree {
public:
	using Node = IntervalNode;

	bool empty() const { return !get(root_); }

	void insert(Node &node)
	{
		set(node.child_[left], nullptr);
		set(node.child_[right], nullptr);
		refresh(node);

		Path path;
		size_t depth = 0;
		Link *link = &root_;
		while (Node *at = get(*link)) {
			if (reach(at) < reach(&node))
				at->reach_.store(reach(&node), std::memory_order_relaxed);
			path[depth++] = link;
			link = &at->child_[side_of(node, *at)];
		}
		set(*link, &node);
		while (depth && rebalance(*path[--depth])) {
		}
	}

	// Starts fetching all that inserting these nodes will read.
	template <size_t count> void prefetch_paths(const std::array<Node *, count> &nodes) const
	{
		std::array<const Node *, count> at;
		at.fill(get(root_));
		for (bool more = at[0]; std::exchange(more, false);)
			for (size_t i = 0; i < count; i++) {
				if (!at[i])
					continue;
				// Both, as rebalancing reads the sibling too.
				for (const Link &child : at[i]->child_) {
					const auto address =
						reinterpret_cast<uintptr_t>(get(child));
					__builtin_prefetch(reinterpret_cast<void *>(address));
					__builtin_prefetch(reinterpret_cast<void *>(
						address + offsetof(Node, height_)));
				}
				at[i] = get(at[i]->child_[nodes[i]->range().start >=
							  at[i]->range().start]);
				more = true;
			}
	}

	void erase(Node &node)
	{
		Path path;
		size_t depth = 0;
		Link *link = &root_;
		for (Node *at = get(*link); at != &node; at = get(*link)) {
			path[depth++] = link;
			link = &at->child_[side_of(node, *at)];
		}

		const size_t own_depth = depth;
		if (get(node.child_[left]) && get(node.child_[right])) {
			path[depth++] = link;
			Link *heir_link = &node.child_[right];
			while (get(get(*heir_link)->child_[left])) {
				path[depth++] = heir_link;
				heir_link = &get(*heir_link)->child_[left];
			}
			Node &heir = *get(*heir_link);
			set(*heir_link, get(heir.child_[right]));
			set(heir.child_[left], get(node.child_[left]));
			set(heir.child_[right], get(node.child_[right]));
			heir.height_ = node.height_;
			heir.reach_.store(reach(&node), std::memory_order_relaxed);
			set(*link, &heir);
			path[own_depth + 1] = &heir.child_[right];
		} else {
			set(*link, get(node.child_[get(node.child_[left]) ? left : right]));
		}
		// The heir's reach may be the erased node's, so do not stop below the heir.
		while (depth && (rebalance(*path[--depth]) || depth > own_depth)) {
		}
	}

	Node *find_containing(Range range) const
	{
		Node *at = get(root_);
		for (size_t steps = 0; at && steps < max_height; steps++) {
			if (reach(at) < range.end)
				break;
			const Range here = at->range();
			if (here.contains(range))
				return at;
			// All to the left of a node that starts early enough start early enough
			// too.
			Node *lower = get(at->child_[left]);
			const bool go_left = here.start > range.start || reach(lower) >= range.end;
			at = go_left ? lower : get(at->child_[right]);
		}
		return nullptr;
	}

	Node *find_equal(Range range) const
	{
		Node *at = get(root_);
		for (size_t steps = 0; at && steps < max_height; steps++) {
			const Range here = at->range();
			if (here == range)
				return at;
			at = get(at->child_[before(range, here) ? left : right]);
		}
		return nullptr;
	}

	// Any node that overlaps the range. Needs the lock.
	Node *any_overlapping(Range range) const
	{
		Node *at = get(root_);
		while (at && !at->range().overlaps(range)) {
			Node *lower = get(at->child_[left]);
			at = reach(lower) > range.start ? lower : get(at->child_[right]);
		}
		return at;
	}

private:
	using Link = std::atomic<Node *>;
	static constexpr size_t left = 0, right = 1;
	static constexpr size_t max_height = 64; // enough for more nodes than memory holds
	using Path = std::array<Link *, max_height>;

	// The pair lets a walker without the lock see a node only after its construction.
	static Node *get(const Link &link) { return link.load(std::memory_order_acquire); }
	static void set(Link &link, Node *node) { link.store(node, std::memory_order_release); }

	static int height(const Node *node) { return node ? node->height_ : 0; }
	static uintptr_t reach(const Node *node) { return node ? Node::load(node->reach_) : 0; }

	static bool before(Range a, Range b)
	{
		return a.start != b.start ? a.start < b.start : a.end < b.end;
	}

	static size_t side_of(const Node &node, const Node &at)
	{
		const Range a = node.range(), b = at.range();
		return (a == b ? std::less<>()(&node, &at) : before(a, b)) ? left : right;
	}

	static void refresh(Node &node)
	{
		const Node *a = get(node.child_[left]), *b = get(node.child_[right]);
		node.height_ = static_cast<uint8_t>(1 + std::max(height(a), height(b)));
		node.reach_.store(std::max({node.range().end, reach(a), reach(b)}),
				  std::memory_order_relaxed);
	}

	// Lifts the child on the given side into its parent's place.
	static void rotate(Link &link, size_t side)
	{
		Node &parent = *get(link);
		Node &child = *get(parent.child_[side]);
		set(parent.child_[side], get(child.child_[1 - side]));
		set(child.child_[1 - side], &parent);
		refresh(parent);
		refresh(child);
		set(link, &child);
	}

	// True if the subtree's height or reach changed, so that its parent needs a look too.
	static bool rebalance(Link &link)
	{
		Node &node = *get(link);
		const int old_height = node.height_;
		const uintptr_t old_reach = reach(&node);
		const int tilt = height(get(node.child_[right])) - height(get(node.child_[left]));
		if (tilt < -1 || tilt > 1) {
			const size_t side = tilt > 0 ? right : left;
			const Node &tall = *get(node.child_[side]);
			if (height(get(tall.child_[1 - side])) > height(get(tall.child_[side])))
				rotate(node.child_[side], 1 - side);
			rotate(link, side);
		} else {
			refresh(node);
		}
		return height(get(link)) != old_height || reach(get(link)) != old_reach;
	}

	Link root_{nullptr};
};

} // namespace vext
