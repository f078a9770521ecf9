// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The tree that both providers use, against a plain list.
#include <deque>
#include <random>

#include "tests/support/harness.hpp"
#include "util/interval_set.hpp"

using vext::IntervalNode;
using vext::Range;

TEST(the_tree_finds_a_range_whenever_a_list_does)
{
	struct Item : IntervalNode {
		bool in = false;
	};
	std::mt19937 random(1);
	const auto some_range = [&] {
		const uintptr_t start = random() % 2000;
		return Range{start, start + 1 + random() % (random() % 16 ? 4 : 60)};
	};
	std::deque<Item> items(300);
	vext::IntervalSet tree;
	for (int step = 0; step < 30000; step++) {
		Item &item = items[random() % items.size()];
		if ((item.in = !item.in)) {
			item.set_range(some_range());
			tree.insert(item);
		} else {
			tree.erase(item);
		}

		const Range range = step % 4 ? some_range() : item.range();
		const auto agrees = [&](const IntervalNode *found, auto &&wanted) {
			if (found)
				return static_cast<const Item *>(found)->in &&
				       wanted(found->range());
			return std::none_of(items.begin(), items.end(), [&](const Item &each) {
				return each.in && wanted(each.range());
			});
		};
		assert_true(agrees(tree.find_containing(range),
				   [&](Range r) { return r.contains(range); }));
		assert_true(agrees(tree.any_overlapping(range),
				   [&](Range r) { return r.overlaps(range); }));
		assert_true(agrees(tree.find_equal(range), [&](Range r) { return r == range; }));
	}
}

// A search gives up after 64 levels, so a tree that leans would lose these.
TEST(the_tree_stays_balanced_under_sorted_input)
{
	std::deque<IntervalNode> nodes(20000);
	vext::IntervalSet tree;
	for (uintptr_t i = 0; i < nodes.size(); i++) {
		nodes[i].set_range({i, i + 1});
		tree.insert(nodes[i]);
	}
	for (auto &node : nodes) {
		assert_ptr_equal(tree.find_equal(nodes.back().range()), &nodes.back());
		assert_ptr_equal(tree.find_containing(node.range()), &node);
		tree.erase(node);
	}
	assert_true(tree.empty());
}
