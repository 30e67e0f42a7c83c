/* A rank's place in a tree of its node's ranks.
 *
 * The tree follows the machine. The ranks under one L3 form a group, those groups form one for
 * their NUMA node, and so on up through the sockets, at most TT_NODE_FAN_IN at a time. The ranks
 * are sorted by their places, so each group is a run of *positions* in that order. A group's leader
 * is the call's root if that is in it, and else its first member. So a moving root needs no new
 * tree. */
#ifndef TT_SHM_TREE_SHAPE_H
#define TT_SHM_TREE_SHAPE_H

#include "base/error.h"
#include "base/util.h"

enum {
    /* This is a power of two, so that without places the operands keep their pairwise order. */
    TT_NODE_FAN_IN = 8,
    TT_MOST_TREE_LEVELS = 12,
};

/* The positions from `first` up to `end`. */
struct tt_members {
    int first;
    int end;
};

/* This rank's group at one level, which is made of `count` subgroups. */
struct tt_tree_level {
    int count;
    int own; /* the subgroup that this rank is in */
    int starts[TT_NODE_FAN_IN + 1];
};

struct tt_tree {
    int levels;
    struct tt_tree_level level[TT_MOST_TREE_LEVELS]; /* from the smallest group up */
    bool has_one_place;
    int *positions; /* by rank */
    int ranks[];    /* by position */
};

/* `places` is by rank. Without it, the groups are of consecutive ranks. The caller frees the tree,
 * which is NULL if there is no memory. */
struct tt_tree *tt_tree_new(const uint32_t *places, int rank, int size);

static inline struct tt_members tt_subgroup(const struct tt_tree_level *level, int index)
{
    return (struct tt_members){level->starts[index], level->starts[index + 1]};
}

/* Returns this rank's group at a level. At level -1 that is the rank alone. */
static inline struct tt_members tt_tree_group(const struct tt_tree *tree, int level)
{
    if (level < 0)
        return tt_subgroup(tree->level, tree->level->own);
    const struct tt_tree_level *at = &tree->level[level];
    return (struct tt_members){at->starts[0], at->starts[at->count]};
}

/* Returns the rank that leads a group. `root` is a rank, or -1 if the call has none. */
static inline int tt_tree_leader(const struct tt_tree *tree, struct tt_members group, int root)
{
    bool has_root =
        root >= 0 && tree->positions[root] >= group.first && tree->positions[root] < group.end;
    return has_root ? root : tree->ranks[group.first];
}

/* Returns at how many levels, from the lowest on, `rank` leads this rank's group. It must be this
 * rank, or lead its group at the level `from`. */
static inline int tt_tree_reach(const struct tt_tree *tree, int rank, int root, int from)
{
    while (from < tree->levels && tt_tree_leader(tree, tt_tree_group(tree, from), root) == rank)
        from++;
    return from;
}

#endif
