// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Reclaim and migration call every watch over a page while they hold its lock.
 * The watches' edges are kept in address order, so the running sum of their
 * steps is the depth, and the root of the tree knows its peak.
 */
#include <linux/hashtable.h>
#include <linux/minmax.h>
#include <linux/moduleparam.h>
#include <linux/mutex.h>
#include <linux/pfn.h>
#include <linux/rbtree_augmented.h>
#include <linux/refcount.h>
#include <linux/slab.h>
#include <linux/spinlock.h>

#include "depth.h"

static unsigned int max_page_watches = 1024;
module_param(max_page_watches, uint, 0644);
MODULE_PARM_DESC(max_page_watches, "Most watches over one page of a process (default 1024)");

/* Higher than any depth, and adding one to it does not overflow. */
#define UMN_TOWER (INT_MAX / 2)

struct umn_depth {
	struct hlist_node link;
	struct mm_struct *mm;
	refcount_t files;
	spinlock_t lock; /* guards edges */
	struct rb_root edges;
};

static DEFINE_HASHTABLE(umn_depths, 8);
static DEFINE_MUTEX(umn_depths_lock);

static struct umn_depth *umn_depth_find(const struct mm_struct *mm)
{
	struct umn_depth *depth;

	hash_for_each_possible(umn_depths, depth, link, (unsigned long)mm)
		if (depth->mm == mm)
			return depth;
	return NULL;
}

/* Returns NULL if there is no memory. */
struct umn_depth *umn_depth_get(struct mm_struct *mm)
{
	struct umn_depth *depth, *spare;

	/* Before the lock, so that one cgroup's reclaim does not hold up other users. */
	spare = kzalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT);
	if (!spare)
		return NULL;
	spare->mm = mm;
	refcount_set(&spare->files, 1);
	spin_lock_init(&spare->lock);
	spare->edges = RB_ROOT;

	mutex_lock(&umn_depths_lock);
	depth = umn_depth_find(mm);
	if (depth)
		refcount_inc(&depth->files);
	else
		hash_add(umn_depths, &spare->link, (unsigned long)mm);
	mutex_unlock(&umn_depths_lock);

	if (!depth)
		return spare;
	kfree(spare);
	return depth;
}

void umn_depth_put(struct umn_depth *depth)
{
	if (!refcount_dec_and_mutex_lock(&depth->files, &umn_depths_lock))
		return;
	hash_del(&depth->link);
	mutex_unlock(&umn_depths_lock);

	WARN_ON_ONCE(!RB_EMPTY_ROOT(&depth->edges));
	kfree(depth);
}

static struct umn_profile umn_profile_of(const struct rb_node *node)
{
	return node ? rb_entry(node, struct umn_edge, node)->subtree : (struct umn_profile){};
}

/* Returns whether the edges above need no update. */
static bool umn_edge_update(struct umn_edge *edge, bool may_stop)
{
	struct umn_profile left = umn_profile_of(edge->node.rb_left);
	struct umn_profile right = umn_profile_of(edge->node.rb_right);
	int here = left.sum + edge->step;
	struct umn_profile all = {here + right.sum, max(left.peak, here + right.peak)};

	if (may_stop && all.sum == edge->subtree.sum && all.peak == edge->subtree.peak)
		return true;
	edge->subtree = all;
	return false;
}

RB_DECLARE_CALLBACKS(static, umn_edge_callbacks, struct umn_edge, node, subtree, umn_edge_update);

static void umn_edge_set_step(struct umn_edge *edge, int step)
{
	edge->step = step;
	umn_edge_callbacks.propagate(&edge->node, NULL);
}

/* The edge starts with no step, and so changes no profile. */
static void umn_edge_insert(struct rb_root *edges, struct umn_edge *edge, unsigned long key)
{
	struct rb_node **link = &edges->rb_node, *parent = NULL;

	while (*link) {
		parent = *link;
		if (key < rb_entry(parent, struct umn_edge, node)->key)
			link = &parent->rb_left;
		else
			link = &parent->rb_right;
	}
	*edge = (struct umn_edge){.key = key};
	rb_link_node(&edge->node, parent, link);
	rb_insert_augmented(&edge->node, edges, &umn_edge_callbacks);
}

static void umn_layer_set_height(struct umn_layer *layer, int height)
{
	umn_edge_set_step(&layer->rise, height);
	umn_edge_set_step(&layer->fall, -height);
}

static void umn_layer_erase(struct rb_root *edges, struct umn_layer *layer)
{
	rb_erase_augmented(&layer->rise.node, edges, &umn_edge_callbacks);
	rb_erase_augmented(&layer->fall.node, edges, &umn_edge_callbacks);
}

/*
 * Returns how many watches there were over the deepest page that start..end
 * touches, or -ENOSPC if that page is at the cap.
 */
int umn_depth_add(struct umn_depth *depth, struct umn_layer *layer, unsigned long start,
		  unsigned long end)
{
	int cap = min_t(unsigned int, READ_ONCE(max_page_watches), UMN_TOWER);
	int beneath;

	spin_lock(&depth->lock);
	/* At a page boundary the falls sort first, so that watches which adjoin do not overlap. */
	umn_edge_insert(&depth->edges, &layer->rise, 2 * PFN_DOWN(start) + 1);
	umn_edge_insert(&depth->edges, &layer->fall, 2 * PFN_UP(end));

	/* While this layer towers over the rest, the peak is at the deepest page beneath it. */
	umn_layer_set_height(layer, UMN_TOWER);
	beneath = umn_profile_of(depth->edges.rb_node).peak - UMN_TOWER;
	if (beneath < cap)
		umn_layer_set_height(layer, 1);
	else
		umn_layer_erase(&depth->edges, layer);
	spin_unlock(&depth->lock);
	return beneath < cap ? beneath : -ENOSPC;
}

void umn_depth_remove(struct umn_depth *depth, struct umn_layer *layer)
{
	spin_lock(&depth->lock);
	umn_layer_erase(&depth->edges, layer);
	spin_unlock(&depth->lock);
}
