// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The tree that both providers use, against a plain list.
#include <deque>
#include <random>

#include "tests/support/harness.hpp"
#include "util/interval_set.hpp"

using vext::IntervalNode;
using vext::Range;

template <typename Tree> static void finds_a_range_whenever_a_list_does()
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
	Tree tree;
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
		assert_true(agrees(tree.any_overlapping(range),
				   [&](Range r) { return r.overlaps(range); }));

		// When none is accepted, each that qualifies must have been offered.
		const auto offers_all = [&](auto &&search, auto &&wanted) {
			ptrdiff_t offered = 0;
			const IntervalNode *found = search([&](const IntervalNode &node) {
				assert_true(agrees(&node, wanted));
				offered++;
				return false;
			});
			return !found &&
			       agrees(search([](const IntervalNode &) { return true; }), wanted) &&
			       offered == std::count_if(items.begin(), items.end(),
							[&](const Item &each) {
								return each.in &&
								       wanted(each.range());
							});
		};
		assert_true(offers_all(
			[&](auto &&accept) { return tree.find_overlapping(range, accept); },
			[&](Range r) { return r.overlaps(range); }));
		assert_true(offers_all(
			[&](auto &&accept) { return tree.find_containing(range, accept); },
			[&](Range r) { return r.contains(range); }));
		assert_true(
			offers_all([&](auto &&accept) { return tree.find_equal(range, accept); },
				   [&](Range r) { return r == range; }));
	}
}

TEST(the_tree_finds_a_range_whenever_a_list_does)
{
	finds_a_range_whenever_a_list_does<vext::IntervalTree>();
}

TEST(the_batched_tree_finds_a_range_whenever_a_list_does)
{
	finds_a_range_whenever_a_list_does<vext::IntervalSet>();
}

TEST(the_tree_stays_balanced_under_sorted_input)
{
	std::deque<IntervalNode> nodes(20000);
	vext::IntervalTree tree;
	for (uintptr_t i = 0; i < nodes.size(); i++) {
		nodes[i].set_range({i, i + 1});
		tree.insert(nodes[i]);
	}
	const auto any = [](const IntervalNode &) { return true; };
	for (auto &node : nodes) {
		// An AVL tree of this size has no more levels.
		assert_in_range(tree.height(), 1, 20);
		assert_ptr_equal(tree.find_equal(nodes.back().range(), any), &nodes.back());
		assert_ptr_equal(tree.find_containing(node.range(), any), &node);
		tree.erase(node);
	}
	assert_true(tree.empty());
}
